defmodule Loadnorm.Test.Flows do
  @moduledoc false
  # Callbacks for flows, compiled so that peer nodes have them too, and those nodes.

  alias Loadnorm.Flow
  alias Loadnorm.Test.{Flows, Program}

  defmodule Stages do
    @moduledoc false
    # The data is a map. It lists the stages, and may have a function to stand in for each callback.

    defmacro __using__(_opts) do
      for stage <- [:init, :boot, :start, :ready] do
        quote do
          @impl true
          def unquote(stage)(data), do: Stages.pass(unquote(stage), data || %{})
        end
      end
    end

    def pass(stage, data),
      do: Map.get(data, stage, &{:ok, &1}).(Map.update(data, :stages, [stage], &(&1 ++ [stage])))

    def answer(:stages, data), do: data.stages
    def answer(:node, _data), do: node()

    def answer({:apply, module, function, arguments}, _data),
      do: apply(module, function, arguments)
  end

  defmodule App do
    @moduledoc false
    @behaviour Flow
    use Stages

    @impl true
    def admit(%{label: "Unwanted"}, _data), do: {:error, :unwanted}

    def admit(%{label: "Trying"}, data),
      do: if(:atomics.add_get(data.failures, 1, 1) == 1, do: raise("not now"), else: :ok)

    def admit(_module, _data), do: :ok

    @impl true
    defdelegate handle_api(request, data), to: Stages, as: :answer
  end

  defmodule Stamp do
    @moduledoc false
    use Flow.Module, label: "Stamps each message"
    use Stages

    @impl true
    def phases(metadata, %{phases: choose}), do: choose.(metadata)
    def phases(_metadata, _data), do: [a: 1]

    @impl true
    def step(message, phase, %{step: step}), do: step.(message, phase)

    def step(message, _phase, _data), do: message |> Flows.tempt_fate() |> Flows.stamp(node())

    @impl true
    defdelegate handle_api(request, data), to: Stages, as: :answer
  end

  def message(n, type \\ :t), do: %Loadnorm.Message{type: type, timestamp: n, body: %{stamps: []}}
  def stamp(message, mark), do: update_in(message.body.stamps, &(&1 ++ [mark]))

  @doc "A message of the type `{:kill | :hang, node}` does that there."
  def tempt_fate(%{type: {fate, victim}}) when victim == node() do
    if fate == :kill, do: Program.signal(System.pid(), "KILL")
    Process.sleep(:infinity)
  end

  def tempt_fate(message), do: message

  @doc "A step that freezes the VM which a message of the type `{:freeze, os_pid}` names."
  def freeze(message, _phase) do
    with {:freeze, os_pid} <- message.type, do: Program.signal(os_pid, "STOP")
    message
  end

  @doc "Processes more than a connection holds, so that the VM suspends whoever sends on it next."
  def flood(flow, type) do
    message = put_in(message(1, type).body[:filler], :binary.copy("x", 100_000))
    Flow.process(flow, [message | List.duplicate(%{message | type: :t}, 255)])
  end

  def phases(message), do: tempt_fate(message) && [:a]

  @doc "Starts a VM on loopback for the rest of the test. It is driven through its standard input."
  def start_peer do
    arguments = ~w(-kernel inet_dist_use_interface {127,0,0,1} -kernel logger_level none -pa)c

    {:ok, pid, node} =
      :peer.start(%{
        name: :peer.random_name(),
        host: ~c"localhost",
        connection: :standard_io,
        args: arguments ++ :code.get_path()
      })

    ExUnit.Callbacks.on_exit(fn -> stop_peer(pid) end)
    peer = %{pid: pid, node: node}
    {:ok, _started} = on(peer, :application, :ensure_all_started, [:loadnorm])
    :ok = on(peer, Logger, :configure, [[level: :error]])
    peer
  end

  # The controller of a VM that a test has killed ends by itself, at any moment.
  defp stop_peer(pid) do
    :peer.stop(pid)
  catch
    :exit, reason -> if Process.alive?(pid), do: exit(reason)
  end

  def on(peer, module, function, arguments),
    do: :peer.call(peer.pid, module, function, arguments, 30_000)

  def connect(peers) do
    for a <- peers, b <- peers, a.node < b.node, do: true = on(a, Node, :connect, [b.node])
    peers
  end

  def start_child(peer, child) do
    spec = Supervisor.child_spec(child, id: make_ref(), restart: :temporary)
    {:ok, pid} = on(peer, Supervisor, :start_child, [:kernel_safe_sup, spec])
    pid
  end
end
