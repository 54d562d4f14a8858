# The Altworx load topic: changes to assets and to the edges between them.

version_field: load_topic_message
type_field: type
time_field: timestamp
unknown_fields: drop

messages:
  - version: "1"
    types: [create_asset, upsert_asset, update_asset]
    fields:
      asset_id: string
      attributes: object

  - version: "1"
    types: [delete_asset]
    fields:
      asset_id: string

  - version: "1"
    types: [create_edge, upsert_edge, delete_edge]
    fields:
      from_asset_id: string
      to_asset_id: string
      edge_type: string

  - version: "2"
    types: [update_asset]
    fields:
      asset_id: string
      update_attributes: [object, "null"]
      delete_attributes: [object, {type: array, items: string}, "null"]
