"""validate.py SCHEMA FILE: prints for each line of FILE whether the JSON Schema takes it."""

import json
import sys

from jsonschema import Draft202012Validator


def first_wins(pairs):
    return dict(reversed(pairs))


with open(sys.argv[1], encoding="utf-8") as file:
    schema = json.load(file)
Draft202012Validator.check_schema(schema)
validator = Draft202012Validator(schema)

with open(sys.argv[2], encoding="utf-8", newline="\n") as file:
    for line in file:
        message = json.loads(line, object_pairs_hook=first_wins)
        print("ok" if validator.is_valid(message) else "error")
