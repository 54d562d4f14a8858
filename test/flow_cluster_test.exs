defmodule Loadnorm.FlowClusterTest do
  # Flows across peer nodes on loopback.
  use ExUnit.Case, async: true

  import Loadnorm.Test.Flows

  alias Loadnorm.{Error, Flow}
  alias Loadnorm.Test.Flows.{App, Stamp}
  alias Loadnorm.Test.Program

  @moduletag timeout: 180_000

  defp cluster(size), do: connect(for _ <- 1..size, do: start_peer())

  defp start_flow(peer, opts \\ []),
    do:
      start_child(
        peer,
        {Flow, Keyword.merge([name: :f, phases: [:a], requires: [:m], callbacks: App], opts)}
      )

  defp start_module(peer, opts \\ []),
    do: start_child(peer, {Stamp, Keyword.merge([application: :f, name: :m], opts)})

  defp await_instances(peer, name \\ :m, expected) do
    Program.await(fn ->
      with {:ok, %{modules: %{^name => module}}} <- on(peer, Flow, :status, [:f]) do
        Map.new(module.instances, &{&1.node, {&1.state, &1.reason}}) ==
          Map.new(expected, fn {peer, condition} -> {peer.node, condition} end)
      end == true
    end)
  end

  @up {:up, nil}

  defp process(peer, messages) do
    with {:ok, results} <- on(peer, Flow, :process, [:f, messages]),
         do:
           Enum.map(results, fn {:ok, %{timestamp: n, body: %{stamps: [node]}}} -> {n, node} end)
  end

  test "the application first: register, input, both kinds of call, refusal and unregister" do
    [home, team, other] = cluster(3)
    start_flow(home)
    assert {:error, %Error{code: :unavailable}} = process(home, [message(1)])
    module = start_module(team)
    start_module(other, name: :n, mode: :api)
    unwanted = start_module(other, name: :u, label: "Unwanted")
    await_instances(home, [{team, @up}])
    await_instances(home, :n, [{other, @up}])
    assert process(other, [message(1)]) == [{1, team.node}]

    from_module = &on(home, Flow, :call_module, [:f, :m, {:apply, Flow, &1, &2}])
    assert from_module.(:call, [:f, :node]) == {:ok, {:ok, home.node}}
    assert from_module.(:call_module, [:f, :n, :node]) == {:ok, {:ok, other.node}}

    await_instances(home, :u, [{other, {:disabled, :unwanted}}])
    assert on(other, Flow.Module, :state, [unwanted]) == {:disabled, :unwanted}

    assert on(team, Flow.Module, :unregister, [module]) == :ok
    await_instances(home, [])
    assert {:error, %Error{code: :unavailable}} = process(home, [message(1)])
    assert on(team, Flow.Module, :register, [module]) == :ok
    await_instances(home, [{team, @up}])
  end

  test "the module first, on a node that connects late, is lost and is connected again" do
    [home, second, team] = for _ <- 1..3, do: start_peer()
    module = start_module(team, heartbeat: 600_000)
    assert on(team, Flow.Module, :state, [module]) == :waiting
    start_flow(home)
    connect([home, team])
    await_instances(home, [{team, @up}])

    # The wrong cookie keeps them apart.
    on(home, Node, :set_cookie, [team.node, :wrong])
    assert on(home, Node, :disconnect, [team.node])
    await_instances(home, [{team, {:down, :noconnection}}])
    assert {:error, %Error{code: :unavailable}} = process(home, [message(1)])

    on(home, Node, :set_cookie, [team.node, on(home, Node, :get_cookie, [])])
    await_instances(home, [{team, @up}])
    start_flow(second)
    connect([home, second, team])

    for peer <- [home, second] do
      await_instances(peer, [{team, @up}])
      assert process(peer, [message(1)]) == [{1, team.node}]
    end
  end

  test "a module whose node is lost stays required, also of nodes that never saw it" do
    [home, team] = cluster(2)
    start_flow(home, requires: [])
    start_module(team)
    await_instances(home, [{team, @up}])
    assert {:error, %Error{code: :unavailable}} = process(home, [message(1, {:kill, team.node})])

    [heir, other] = for _ <- 1..2, do: start_peer()
    start_flow(heir, requires: [])
    connect([home, heir, other])
    remembering = fn -> length(on(heir, Flow.Groups, :members, [:f, {:required, :m}])) end
    Program.await(fn -> remembering.() == 3 end)
    :peer.stop(home.pid)
    Program.await(fn -> remembering.() == 2 end)
    assert {:error, %Error{code: :unavailable}} = process(heir, [message(1)])

    assert on(heir, Flow, :forget, [:f, :m]) == :ok
    assert on(heir, Flow, :process, [:f, [message(1)]]) == {:ok, [{:ok, message(1)}]}
  end

  defp flood_from(peer, type), do: on(peer, Loadnorm.Test.Flows, :flood, [:f, type])

  defp os_pid(peer) do
    os_pid = on(peer, System, :pid, [])
    on_exit(fn -> Program.signal(os_pid, "CONT") end)
    os_pid
  end

  # These would wait for the minute of `net_ticktime`, which is longer than `on/4` does.
  test "a module's node that freezes in mid-call fails it, and work resumes after" do
    [home, team] = cluster(2)
    start_flow(home, timeout: 1000)
    start_module(home, name: :before_m, config: %{step: &Loadnorm.Test.Flows.freeze/2})
    start_module(team, heartbeat: 500)
    await_instances(home, :before_m, [{home, @up}])
    await_instances(home, [{team, @up}])

    os_pid = os_pid(team)
    assert {:error, %Error{code: :unavailable}} = flood_from(home, {:freeze, os_pid})
    Program.signal(os_pid, "CONT")
    Program.await(fn -> process(home, [message(1)]) == [{1, team.node}] end)
  end

  test "an application's node that freezes fails input and calls" do
    [caller, home] = cluster(2)
    start_flow(home, timeout: 1000)
    start_module(caller)
    await_instances(caller, [{caller, @up}])

    Program.signal(os_pid(home), "STOP")
    assert {:error, %Error{code: :unavailable}} = flood_from(caller, :t)
    assert {:error, %Error{code: :unavailable}} = on(caller, Flow, :call, [:f, :node, 100])
  end

  test "a hung module misses its heartbeats, and another takes its batch" do
    [home, hung, sound] = cluster(3)
    start_flow(home, timeout: 1000)
    for peer <- [hung, sound], do: start_module(peer, heartbeat: 300)
    await_instances(home, [{hung, @up}, {sound, @up}])

    for n <- 1..4,
        do: assert(process(home, [message(n, {:hang, hung.node})]) == [{n, sound.node}])

    await_instances(home, [{hung, {:down, :timeout}}, {sound, @up}])

    silent = start_module(home, name: :n, heartbeat: 50)
    await_instances(home, :n, [{home, @up}])
    on(home, :sys, :suspend, [silent])
    await_instances(home, :n, [{home, {:down, :no_heartbeat}}])
    on(home, :sys, :resume, [silent])
    await_instances(home, :n, [{home, @up}])
  end

  test "instances share the work, and a node killed in mid-stream loses nothing" do
    [home, doomed, sound] = cluster(3)
    start_flow(home)
    for peer <- [doomed, sound], do: start_module(peer)
    await_instances(home, [{doomed, @up}, {sound, @up}])

    type = &if(&1 > 2000 and rem(&1, 100) == 50, do: {:kill, doomed.node}, else: :t)
    calls = 1..5000 |> Enum.map(&message(&1, type.(&1))) |> Enum.chunk_every(700)
    {order, nodes} = calls |> Enum.flat_map(&process(home, &1)) |> Enum.unzip()
    assert order == Enum.to_list(1..5000)
    assert Enum.sort(Enum.uniq(Enum.take(nodes, 2000))) == Enum.sort([doomed.node, sound.node])
    await_instances(home, [{doomed, {:down, :noconnection}}, {sound, @up}])

    assert {:error, %Error{code: :unavailable}} =
             process(home, [message(1), message(2, {:kill, sound.node})])
  end

  test "when an application's node is killed, another instance takes the call" do
    [caller, first, second] = cluster(3)
    for peer <- [first, second], do: start_flow(peer, phases: &Loadnorm.Test.Flows.phases/1)
    start_module(caller)
    for peer <- [first, second], do: await_instances(peer, [{caller, @up}])

    for n <- 1..40,
        do: assert(process(caller, [message(n, {:kill, first.node})]) == [{n, caller.node}])

    assert on(caller, Node, :list, []) == [second.node]
  end

  test "the example takes a file topic through the C node and two modules" do
    {port, _os_pid} = Program.start_vm(~s[Code.require_file("examples/flow/run.exs")])
    assert Program.await_line(port, " at ") == "create_asset /asset/room/1 at Terminal 1"
    assert Program.await_line(port, "passed") =~ "4 passed and 1 ignored on peer"
    assert Program.await_exit(port) == 0
  end
end
