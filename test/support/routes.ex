defmodule Loadnorm.Test.Routes do
  @moduledoc false
  # Parses through the NIF, the port, the node and the command line, and asserts that they agree.

  import ExUnit.Assertions
  import ExUnit.Callbacks
  import Loadnorm.Test.Samples

  alias Loadnorm.Test.{Json, Program}

  def config_path, do: Path.expand("test/fixtures/pipelines.ini")

  @doc "The context that the functions below take, along with a `:tmp_dir`."
  def start_routes do
    port = start_supervised!({Loadnorm.Port, config: config_path()})
    node = Program.unique_node()
    start_supervised!({Loadnorm.Node, config: config_path(), name: node})
    config = Loadnorm.Config.load!(config_path())
    %{node: node, routes: [[config: config], [via: {:port, port}], [via: {:node, node}]]}
  end

  # Returns the results that every call on every route gives.
  def on_the_beam(raws, context, opts) do
    [expected | others] =
      for route <- context.routes,
          call <- [
            &Loadnorm.parse_many/2,
            &Enum.to_list(Loadnorm.stream(&1, &2)),
            &Enum.map(&1, fn raw -> Loadnorm.parse(raw, &2) end)
          ],
          do: call.(raws, route ++ opts)

    for results <- others, do: assert(results === expected)
    expected
  end

  # The same, with the node's public request and the command line too. An envelope can carry any
  # bytes, where a line cannot.
  def everywhere(raws, context, pipeline \\ "plain") do
    results = on_the_beam(raws, context, pipeline: pipeline)
    assert GenServer.call({:loadnorm, context.node}, {:parse_many, pipeline, raws}) === results

    envelopes = for raw <- raws, do: ~s({"payload_base64":"#{Base.encode64(raw)}"}\n)
    write!(context.tmp_dir, "in", envelopes)

    command =
      "loadnorm normalize in --envelope -c '#{config_path()}' -p #{pipeline} --errors dead"

    assert Program.terms(Program.shell("#{command} --format etf", context.tmp_dir).out) ===
             messages(results)

    letters = context.tmp_dir |> Path.join("dead") |> File.read!() |> Json.decode_lines()

    errors =
      for {:error, error} <- results, do: as_json(Map.take(error, ~w(code path offset message)a))

    assert Enum.map(letters, & &1["error"]) == errors

    lines = Json.decode_lines(Program.shell(command, context.tmp_dir).out)
    assert lines === Enum.map(messages(results), &as_json(Map.delete(&1, :__struct__)))
    results
  end

  def messages(results), do: for({:ok, message} <- results, do: message)

  def as_json(%{} = map), do: Map.new(map, fn {key, value} -> {"#{key}", as_json(value)} end)
  def as_json(atom) when is_atom(atom) and atom not in [nil, true, false], do: "#{atom}"
  def as_json(list) when is_list(list), do: Enum.map(list, &as_json/1)
  def as_json(value), do: value
end
