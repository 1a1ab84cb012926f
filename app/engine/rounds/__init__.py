"""The steps of a round: draft, choose, verify, accept."""
