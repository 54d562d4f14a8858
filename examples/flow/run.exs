# Takes a file topic through the C node, and then through two modules on another node:
#
#     scripts/isolated mix run examples/flow/run.exs

defmodule Example.Consumer do
  def handle(batch) do
    case Loadnorm.Flow.process(:assets, batch) do
      {:ok, batch} ->
        for message <- batch.messages,
            do: IO.puts("#{message.type} #{message.body.asset_id} at #{message.body.site}")

        :ok = Loadnorm.ack(batch)

      # As while the modules are starting.
      {:error, %Loadnorm.Error{code: :unavailable}} ->
        Process.sleep(100)
        handle(batch)
    end
  end
end

folder = Path.join(System.tmp_dir!(), "loadnorm-flow-#{System.pid()}")
config = Path.join(folder, "config.ini")
File.mkdir_p!(Path.join(folder, "data"))
File.write!(config, "[pipelines.assets]\ninput = raw\ndefinition = load_topic\n")
File.cp!(Path.expand("../messages.jsonl", __DIR__), Path.join(folder, "data/raw.jsonl"))

# This node has the C node and the application.
Application.put_env(:kernel, :inet_dist_use_interface, {127, 0, 0, 1})
{:ok, _pid} = Node.start(:"flow_#{System.pid()}@localhost", :shortnames)
normalizer = :"normalizer_#{System.pid()}@localhost"

children = [
  {Loadnorm.Node, config: config, name: normalizer},
  {Loadnorm.Flow, name: :assets, phases: [:filter, :enrich], requires: [:no_edges, :sites]}
]

{:ok, supervisor} = Supervisor.start_link(children, strategy: :one_for_one)

# The other has the modules. In production it is a release of its own, with them in its supervisor.
loopback = [~c"-kernel", ~c"inet_dist_use_interface", ~c"{127,0,0,1}"]
arguments = loopback ++ [~c"-pa" | :code.get_path()]

{:ok, peer, team} =
  :peer.start_link(%{name: :peer.random_name(), host: ~c"localhost", args: arguments})

{:ok, _started} = :erpc.call(team, :application, :ensure_all_started, [:loadnorm])
:erpc.call(team, Code, :require_file, [Path.expand("modules.exs", __DIR__)])
modules = [[Example.NoEdges, Example.Sites], [strategy: :one_for_one]]
:erpc.call(team, Agent, :start, [Supervisor, :start_link, modules])

normalizer
|> Loadnorm.subscribe("assets", group: "example", follow: false)
|> Enum.each(&Example.Consumer.handle/1)

{:ok, status} = Loadnorm.Flow.status(:assets)
IO.puts("#{status.counts.passed} passed and #{status.counts.ignored} ignored on #{team}")

:peer.stop(peer)
Supervisor.stop(supervisor)
File.rm_rf!(folder)
