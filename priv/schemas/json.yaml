# Any JSON object, whole, with string keys.

unknown_fields: keep

messages:
  - types: [message]
