# Two teams' modules. examples/flow/run.exs loads them on a node of their own.

defmodule Example.NoEdges do
  use Loadnorm.Flow.Module, label: "Drops edges", name: :no_edges, application: :assets

  @impl true
  def phases(%{type: type}, _data) when type in [:create_edge, :upsert_edge, :delete_edge],
    do: [filter: 1]

  def phases(_metadata, _data), do: []

  @impl true
  def step(_message, :filter, _data), do: :ignored
end

defmodule Example.Sites do
  use Loadnorm.Flow.Module, label: "Adds each asset's site", name: :sites, application: :assets

  @impl true
  def init(_config), do: {:ok, %{"room" => "Terminal 1", "door" => "Gate A"}}

  @impl true
  def phases(_metadata, _sites), do: [enrich: 1]

  @impl true
  def step(%{body: %{asset_id: "/asset/" <> path}} = message, :enrich, sites) do
    case Map.fetch(sites, Path.dirname(path)) do
      {:ok, site} -> put_in(message.body[:site], site)
      :error -> {:error, :unknown_kind}
    end
  end
end
