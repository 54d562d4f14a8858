defmodule Bench.Peers do
  @moduledoc "The same job done the usual way: a JSON decoder, then a pattern match."

  @compile {:no_warn_undefined, [Jason, :jiffy, :json, :simdjson]}

  @doc "A function from raw JSON to a result, for each decoder on the code path."
  def available, do: for({name, decode} <- decoders(), do: {name, &parse(decode, &1)})

  @doc "The same, from raw JSON to a map."
  def decoders do
    loaded([
      {"jiffy #{version(:jiffy)}", :jiffy, &:jiffy.decode(&1, [:return_maps, :use_nil])},
      {"Jason", Jason, &Jason.decode!/1},
      {":json", :json, &elem(:json.decode(&1, nil, %{null: nil}), 0)},
      {"simdjsone", :simdjson, &:simdjson.decode(&1, [:use_nil])}
    ])
  end

  @doc "From a map to iodata."
  def encoders do
    loaded([
      {"jiffy #{version(:jiffy)}", :jiffy, &:jiffy.encode(&1, [:use_nil])},
      {"Jason", Jason, &Jason.encode_to_iodata!/1},
      {"simdjsone", :simdjson, &:simdjson.encode(&1, [:use_nil])}
    ])
  end

  defp loaded(peers),
    do: for({name, module, job} <- peers, Code.ensure_loaded?(module), do: {name, job})

  @doc "A jq filter that reshapes a message as `loadnorm normalize` does, and checks nothing."
  def jq_filter, do: "{type, timestamp, body: del(.type, .timestamp), from: null, origin: null}"

  defp version(application) do
    Application.load(application)
    Application.spec(application, :vsn)
  end

  defp parse(decode, raw) do
    to_struct(decode.(raw))
  catch
    :error, reason -> {:error, reason}
  end

  defp to_struct(%{"load_topic_message" => version, "type" => type, "timestamp" => time} = map) do
    with {type, body} <- typed(version, type, map),
         do: {:ok, %Loadnorm.Message{type: type, timestamp: time, body: body}},
         else: (nil -> {:error, :invalid})
  end

  defp to_struct(_other), do: {:error, :invalid}

  for type <- ~w(create_asset upsert_asset update_asset) do
    defp typed("1", unquote(type), %{"asset_id" => id, "attributes" => attributes}) do
      {unquote(String.to_atom(type)),
       %{load_topic_message: "1", asset_id: id, attributes: attributes}}
    end
  end

  for type <- ~w(create_edge upsert_edge delete_edge) do
    defp typed("1", unquote(type), %{
           "from_asset_id" => a,
           "to_asset_id" => b,
           "edge_type" => kind
         }) do
      {unquote(String.to_atom(type)),
       %{load_topic_message: "1", from_asset_id: a, to_asset_id: b, edge_type: kind}}
    end
  end

  defp typed("1", "delete_asset", %{"asset_id" => id}),
    do: {:delete_asset, %{load_topic_message: "1", asset_id: id}}

  defp typed("2", "update_asset", map) do
    %{"asset_id" => id, "update_attributes" => update, "delete_attributes" => delete} = map

    {:update_asset,
     %{
       load_topic_message: "2",
       asset_id: id,
       update_attributes: update,
       delete_attributes: delete
     }}
  end

  defp typed(_version, _type, _map), do: nil
end
