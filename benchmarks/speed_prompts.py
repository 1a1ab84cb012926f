"""What the speed benchmark asks, besides the prompts of `kflash-chat bench`."""

from typing import Any

# Everyday chat, on none of the subjects of the timed prompts.
UNRELATED = """\
Plan a weekend in Lisbon for someone who dislikes museums.
How do I get a red wine stain out of a cotton shirt?
Write a JavaScript function that debounces another function.
What were the main causes of the fall of the Western Roman Empire?
Give me a recipe for a lentil soup that freezes well.
Write a polite email asking my landlord to repair the heating.
Explain how vaccines train the immune system.
Write a SQL query that lists each customer's most recent order, and explain it.
What should I think about before adopting an older dog?
A recipe for 4 needs 300 g of flour. How much for 10? Show the steps.
Compare renting a flat with buying one.
Write a bedtime story about a hedgehog who wants to fly.
How does a jet engine work?
Write a shell script that renames photos by their date.
Suggest a training plan for a first 10 km run.
What is the difference between a virus and a bacterium?
Help me prepare for a job interview at a library.
Write a Python script that downloads a web page and lists its links.
Why did jazz begin in New Orleans?
How can I sleep better when I work night shifts?
Explain compound interest to a teenager, with an example.
What are the rules of offside in football?
Write a toast for my sister's wedding.
How do I grow tomatoes on a balcony?
请介绍一下怎样准备一次长途旅行。
What is the trolley problem, and why do people disagree about it?
Explain what a git rebase does, and when to avoid one.
Give me five ideas for a rainy afternoon with two children.
How are earthquakes measured?
Write a product description for a stainless steel water bottle.
What does a good budget for a student look like?
Describe the life cycle of a star.
How should I start learning the guitar as an adult?
Write a C function that reverses a linked list.
What makes a photograph well composed?
How do elections work under proportional representation?
Draft an agenda for a one-hour project meeting.
Why do cats purr?
Find the area of a circle with a circumference of 31.4 cm, step by step.
What should I pack for a week of hiking in autumn?""".splitlines()

TEXT, WHOLE, NUMBER = {"type": "string"}, {"type": "integer"}, {"type": "number"}


def record(**properties: Any) -> dict[str, Any]:
    required = {"required": list(properties), "additionalProperties": False}
    return {"type": "object", "properties": properties, **required}


def several(item: dict[str, Any], count: int) -> dict[str, Any]:
    return {"type": "array", "items": item, "minItems": count, "maxItems": count}


# By name: a request, and the schema of its answer. From copied values to free text.
TYPED = {
    "extract": (
        "Extract the order as JSON: On 3 March 2024, Northfield Bakery ordered 12 sacks of rye "
        "flour at 18.50 each, to be delivered to 40 Mill Road, Leeds.",
        record(
            customer_name=TEXT,
            order_date=TEXT,
            product=TEXT,
            quantity=WHOLE,
            unit_price=NUMBER,
            delivery_address=record(street=TEXT, city=TEXT),
        ),
    ),
    "classify": (
        "Classify this review as JSON: The battery died after two days and support never replied.",
        record(
            sentiment={"enum": ["positive", "neutral", "negative"]},
            main_topic={"enum": ["delivery", "product quality", "customer support", "price"]},
            needs_follow_up={"type": "boolean"},
            star_rating={"type": "integer", "minimum": 1, "maximum": 5},
        ),
    ),
    "list": (
        "List four countries of South America as JSON, with their capitals and languages.",
        record(countries=several(record(name=TEXT, capital=TEXT, official_language=TEXT), 4)),
    ),
    "compose": (
        "Invent a simple breakfast recipe, as JSON.",
        record(
            title=TEXT,
            preparation_minutes=WHOLE,
            ingredients=several(record(name=TEXT, amount=TEXT), 3),
            steps=several(TEXT, 3),
        ),
    ),
}
