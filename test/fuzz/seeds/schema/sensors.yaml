type_field: t
version_field: v
time_field: at
time_required: false
unknown_fields: keep
definitions:
  percent: &p {type: number, min: 0, max: 100.5}
  sensor:
    type: union
    tag: kind
    cases:
      battery: {fields: {level: percent, spare: *p}}
      contact: {optional: {open: boolean, closed: [boolean, null]}, exactly_one_of: [open, closed]}
messages:
  - types: [report, note]
    version: "1"
    fields:
      s: {type: array, items: sensor, min: 1}
    optional:
      id: {type: string, characters: a-z0-9_, default: x}
      n: {type: integer, enum: [1, 2], default: 2}
      o: {type: object, optional: {c: cron, w: time, a: {type: any, default: []}}}
===
{"t":"report","v":"1","at":1,"s":[{"kind":"contact","open":true}],"o":{"c":"@daily"},"x":1}
{"t":"note","v":"1","s":[{"kind":"battery","level":101}]}
