"""One file a route: from its body to an `ApiRequest`, and from the reply to its objects."""
