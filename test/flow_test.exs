defmodule Loadnorm.FlowTest do
  # Flows within one VM.
  use ExUnit.Case, async: true

  import Loadnorm.Test.Flows

  alias Loadnorm.{Batch, Error, Flow}
  alias Loadnorm.Test.Flows.{App, Stamp}
  alias Loadnorm.Test.Program

  @moduletag :capture_log

  defmodule Desk do
    use Flow.Module, label: "Only answers", mode: :api

    @impl true
    def handle_api(request, _data), do: {:desk, request}
  end

  setup %{test: flow}, do: %{flow: flow}

  defp start(child), do: start_supervised!(child, id: make_ref(), restart: :temporary)

  defp start_flow(flow, opts \\ []),
    do: start({Flow, Keyword.merge([name: flow, phases: [:a, :b], callbacks: App], opts)})

  defp start_module(flow, name, config, opts \\ []) do
    pid = start({Stamp, [application: flow, name: name, config: Map.new(config)] ++ opts})
    await_instance(flow, pid, :up)
    pid
  end

  defp status(flow), do: elem(Flow.status(flow), 1)

  defp await_instance(flow, pid, state) do
    Program.await(fn ->
      Enum.any?(
        for {_, m} <- status(flow).modules, i <- m.instances, do: {i.pid, i.state} == {pid, state}
      )
    end)
  end

  defp stamps(flow, messages) do
    assert {:ok, results} = Flow.process(flow, messages)
    for {:ok, message} <- results, do: message.body.stamps
  end

  defp stamper(name, phases), do: [phases: phases, step: &stamp(&1, {name, &2})]

  describe "process" do
    test "goes by phase, then by each message's priorities", %{flow: flow} do
      start_flow(flow)
      start_module(flow, :x, stamper(:x, fn _ -> [b: 0, a: 5, unknown: 1] end))
      start_module(flow, :y, stamper(:y, &if(&1.type == :t, do: [a: &1.timestamp], else: [])))

      assert stamps(flow, [message(9), message(1, :other), message(1)]) ==
               [[x: :a, y: :a, x: :b], [x: :a, x: :b], [y: :a, x: :a, x: :b]]
    end

    test "takes the phases of each message from a function", %{flow: flow} do
      start_flow(flow,
        phases: &Map.fetch!(%{1 => [:b, :a], 2 => [], 3 => [:a], 4 => :a}, &1.timestamp)
      )

      start_module(flow, :x, stamper(:x, fn _ -> [a: 1, b: 1] end))
      assert stamps(flow, Enum.map(1..3, &message/1)) == [[x: :b, x: :a], [], [x: :a]]

      assert {:ok, [{:error, %{reason: {:bad_return, :a}}}, {:error, %{reason: %KeyError{}}}]} =
               Flow.process(flow, [message(4), message(5)])
    end

    test "keeps the order of many, for the module too", %{flow: flow} do
      start_flow(flow)
      start_module(flow, :x, step: fn m, _ -> stamp(m, Process.put(:last, m.timestamp)) end)

      assert stamps(flow, Enum.map(1..1000, &message/1)) ==
               Enum.map([nil | Enum.to_list(1..999)], &[&1])
    end

    test "a step that fails in any way costs only its message", %{flow: flow} do
      fates = %{
        1 => fn -> :ignored end,
        2 => fn -> {:error, :no_site} end,
        3 => fn -> raise "boom" end,
        4 => fn -> throw(:ball) end,
        5 => fn -> Task.await(Task.async(fn -> exit(:gone) end)) end,
        6 => fn -> %{just: :a_map} end
      }

      start_flow(flow, requires: [:first, :x])
      start_module(flow, :first, [])
      step = fn m, _phase -> Map.get(fates, m.timestamp, fn -> m end).() end
      start_module(flow, :x, phases: &[b: div(1, &1.timestamp - 7)], step: step)

      assert {:ok, [:ignored | results]} = Flow.process(flow, Enum.map(1..8, &message/1))
      assert List.last(results) == {:ok, stamp(message(8), node())}
      errors = for {:error, error} <- results, do: error
      assert Enum.map(errors, & &1.original) == Enum.map(2..7, &message/1)

      assert [
               :no_site,
               %RuntimeError{},
               {:throw, :ball},
               {:exit, {:gone, _}},
               {:bad_return, _},
               %ArithmeticError{}
             ] = Enum.map(errors, & &1.reason)

      assert %{message: "The module :x failed in the phase :b: boom", stacktrace: [_ | _]} =
               Enum.at(errors, 1)

      assert stamps(flow, [message(8)]) == [[node()]]
      assert status(flow).counts == %{passed: 2, ignored: 1, failed: 6, unavailable: 0}

      assert status(flow).modules.x.phases == %{
               b: %{passed: 2, ignored: 1, failed: 5, unavailable: 0}
             }
    end

    test "drops the work of a caller who has timed out", %{flow: flow} do
      test = self()
      start_flow(flow, requires: [:x], timeout: 500)

      module =
        start_module(flow, :x,
          step: fn m, _ -> send(test, m.timestamp) && receive(do: (:go -> m)) end
        )

      assert {:error, %Error{code: :unavailable}} = Flow.process(flow, [message(1), message(2)])
      send(module, :go)
      assert Flow.Module.state(module) == :ready
      assert_received 1
      refute_received 2
    end

    test "keeps a change that compares equal", %{flow: flow} do
      start_flow(flow)
      start_module(flow, :x, step: fn m, _ -> %{m | body: abs(m.body) * -1.0} end)
      assert {:ok, [{:ok, %{body: zero}}]} = Flow.process(flow, [%{message(1) | body: 0.0}])
      assert inspect(zero) == "-0.0"
    end

    test "gives a batch back with its failures in order, and its receipt", %{flow: flow} do
      start_flow(flow)

      start_module(flow, :x,
        step: fn m, _ -> Enum.at([{:error, :no}, nil, :ignored, m], m.timestamp) end
      )

      [a, b, c, d] =
        for n <- 0..3, do: %{message(n) | origin: %{topic: "t", partition: 0, offset: n}}

      rejection = %{origin: b.origin, payload: "{", error: %Error{}}
      batch = %Batch{messages: [a, c, d], errors: [rejection], receipt: :r}

      assert {:ok, %Batch{messages: [^d], errors: [failure, ^rejection], receipt: :r}} =
               Flow.process(flow, batch)

      assert {failure.origin, failure.error.original} == {a.origin, a}
    end

    test "refuses what is not a message", %{flow: flow} do
      assert_raise ArgumentError, ~r/list of messages/, fn ->
        Flow.process(flow, [{:ok, message(1)}])
      end
    end
  end

  describe "a module with no instance" do
    test "fails the whole call if it is required, and is passed by if optional", %{flow: flow} do
      assert {:error, %Error{code: :unavailable}} = Flow.process(flow, [])
      start_flow(flow, requires: [:needed])
      assert {:error, %Error{code: :unavailable, message: message}} = Flow.process(flow, %Batch{})
      assert message =~ ":needed"

      crash = fn m, _ -> if m.timestamp == 300, do: Process.exit(self(), :kill), else: m end
      start_module(flow, :extra, [step: crash], optional: true)
      desk = start({Desk, application: flow, name: :needed})
      await_instance(flow, desk, :up)
      assert {:error, %Error{code: :unavailable}} = Flow.process(flow, [])
      GenServer.stop(desk)
      await_instance(flow, desk, :down)
      start_module(flow, :needed, [], mode: :api)
      needed = start_module(flow, :needed, [])
      assert stamps(flow, [message(300)]) == [[node()]]
      assert status(flow).modules.extra.phases.a.unavailable == 1

      assert Flow.Module.unregister(needed) == :ok
      start_module(flow, :needed, step: crash)

      assert {:error, %Error{code: :unavailable}} =
               Flow.process(flow, Enum.map(1..300, &message/1))

      assert %{state: :unavailable, counts: %{passed: 1, unavailable: 300}} = status(flow)
    end
  end

  describe "a module that is not optional" do
    defp filter, do: [step: fn _message, _phase -> :ignored end]

    defp assert_unavailable(flow) do
      assert {:error, %Error{code: :unavailable, message: text}} =
               Flow.process(flow, [message(1)])

      assert text =~ ":x"
      assert %{state: :unavailable, modules: %{x: %{required: true}}} = status(flow)
    end

    test "fails the call in which it dies, and all until it is back", %{flow: flow} do
      start_flow(flow)
      start_module(flow, :x, step: fn _message, _phase -> Process.exit(self(), :kill) end)
      assert_unavailable(flow)
      assert_unavailable(flow)
      start_module(flow, :x, filter())
      assert Flow.process(flow, [message(1)]) == {:ok, [:ignored]}
    end

    test "is required from its start, before it is admitted or ready", %{flow: flow} do
      start_flow(flow, config: %{failures: :atomics.new(1, [])})
      never = %{init: fn _data -> Process.sleep(:infinity) end}
      module = start({Stamp, application: flow, name: :x, label: "Trying", config: never})
      assert_unavailable(flow)
      Flow.Module.register(module)
      await_instance(flow, module, :starting)
      assert_unavailable(flow)
    end

    test "stays required when it stops or unregisters, until it is forgotten", %{flow: flow} do
      start_flow(flow)

      for leave <- [&GenServer.stop/1, &Flow.Module.unregister/1] do
        module = start_module(flow, :x, filter())
        assert {:error, %Error{code: :refused}} = Flow.forget(flow, :x)
        leave.(module)
        Program.await(fn -> status(flow).modules.x.state == :down end)
        assert_unavailable(flow)
        assert Flow.forget(flow, :x) == :ok
        assert stamps(flow, [message(1)]) == [[]]
      end
    end

    test "stays required when the application restarts without it", %{flow: flow} do
      application = start_flow(flow)
      GenServer.stop(start_module(flow, :x, filter()))
      GenServer.stop(application)
      start_flow(flow)
      assert_unavailable(flow)
    end

    test "can return as optional", %{flow: flow} do
      start_flow(flow)
      GenServer.stop(start_module(flow, :x, filter()))
      GenServer.stop(start_module(flow, :x, filter(), optional: true))
      assert stamps(flow, [message(1)]) == [[]]
    end

    test "is not required if it is refused, or takes no input", %{flow: flow} do
      start_flow(flow)
      GenServer.stop(start_module(flow, :calls, [], mode: :api))

      await_instance(
        flow,
        start({Stamp, application: flow, name: :x, label: "Unwanted"}),
        :disabled
      )

      assert stamps(flow, [message(1)]) == [[]]
    end

    test "may take longer than the timeout for a batch, and for those before it", %{flow: flow} do
      start_flow(flow, timeout: 1000)
      start_module(flow, :x, step: fn _message, _phase -> Process.sleep(10) && :ignored end)
      messages = Enum.map(1..130, &message/1)
      callers = for _ <- 1..2, do: Task.async(Flow, :process, [flow, messages])

      for outcome <- Task.await_many(callers, 30_000),
          do: assert(outcome == {:ok, List.duplicate(:ignored, 130)})
    end
  end

  describe "the lifecycle" do
    test "checks the config" do
      for {opts, complaint} <- [
            {[phases: []], ":name"},
            {[name: :f], ":phases"},
            {[name: :f, phases: [], mode: :both], ":mode"},
            {[name: :f, phases: [], requires: :x], ":requires"},
            {[name: :f, phases: [], callbacks: Nowhere], ":callbacks"},
            {[name: :f, phases: [], timout: 1], ":timout"}
          ] do
        assert_raise ArgumentError, ~r/#{complaint}/, fn -> Flow.start_link(opts) end
      end

      opts = [name: :m, application: :f]
      assert_raise ArgumentError, ~r/:label/, fn -> Flow.Module.start_link(Stamp, opts) end

      assert_raise ArgumentError, ~r/step\/3 for input/, fn ->
        Flow.Module.start_link(Desk, [label: "l", mode: :input] ++ opts)
      end
    end

    test "passes data through the stages, and takes no work before ready", %{flow: flow} do
      test = self()

      hold = fn data ->
        send(test, {:holding, self()})
        receive do: (:go -> {:ok, data})
      end

      module = start({Stamp, application: flow, name: :x, config: %{ready: hold}})
      assert Flow.Module.state(module) == :waiting
      opts = [name: flow, phases: [:a], requires: [:x], callbacks: App, config: %{ready: hold}]
      start({Task, fn -> Flow.start_link(opts) && Process.sleep(:infinity) end})

      for _application_then_module <- 1..2 do
        assert_receive {:holding, pid}
        assert {:error, %Error{code: :unavailable}} = Flow.process(flow, [message(1)])
        assert {:error, %Error{code: :unavailable}} = Flow.call_module(flow, :x, :stages)
        send(pid, :go)
      end

      await_instance(flow, module, :up)
      assert Flow.call(flow, :stages) == {:ok, [:init, :boot, :start, :ready]}
      assert Flow.call_module(flow, :x, :stages) == {:ok, [:init, :boot, :start, :ready]}
    end

    test "stops at a stage's error, and with what a stage linked to", %{flow: flow} do
      failing = %{boot: fn _data -> {:error, :no_database} end}

      child = {Flow, name: flow, phases: [], callbacks: App, config: failing}

      assert ExUnit.CaptureLog.capture_log(fn ->
               assert {:error, {{:boot, :no_database}, _child}} = start_supervised(child)
             end) =~ "cannot start: {:boot, :no_database}"

      start_flow(flow)
      await_instance(flow, start({Stamp, application: flow, name: :x, config: failing}), :down)
      assert [%{reason: {:boot, :no_database}}] = status(flow).modules.x.instances

      connection = spawn(fn -> Process.sleep(:infinity) end)
      module = start_module(flow, :x, init: &(Process.link(connection) && {:ok, &1}))
      Process.exit(connection, :closed)
      await_instance(flow, module, :down)
      assert [%{reason: :closed}] = status(flow).modules.x.instances
    end

    test "refuses other code under a name that is taken", %{flow: flow} do
      start_flow(flow)
      first = start_module(flow, :x, [])
      desk = start({Desk, application: flow, name: :x})
      await_instance(flow, desk, :disabled)
      assert Flow.Module.state(desk) == {:disabled, {:name_taken, Stamp}}

      Flow.Module.unregister(first)
      Flow.Module.register(desk)
      await_instance(flow, desk, :up)
      assert Flow.call_module(flow, :x, 1) == {:ok, {:desk, 1}}
    end

    test "asks again when admit fails", %{flow: flow} do
      start_flow(flow, config: %{failures: :atomics.new(1, [])})
      module = start_module(flow, :x, [], label: "Trying", heartbeat: 100)
      assert Flow.Module.state(module) == :ready
    end

    test "an application that restarts knows the modules before it takes work", %{flow: flow} do
      application = start_flow(flow)
      start_module(flow, :x, [])

      Enum.reduce(1..20, application, fn _round, application ->
        GenServer.stop(application)
        restarted = start_flow(flow)
        assert stamps(flow, [message(1)]) == [[node()]]
        restarted
      end)
    end
  end

  describe "calls" do
    test "work after distribution has started" do
      {vm, _os_pid} =
        Program.start_vm("""
        alias Loadnorm.{Flow, Test.Flows}
        {:ok, _} = Flow.start_link(name: :f, phases: [:a], callbacks: Flows.App)
        {:ok, _} = Flow.Module.start_link(Flows.Stamp, label: "l", name: :x, application: :f)
        Loadnorm.Test.Program.await(fn -> Flow.call_module(:f, :x, :node) == {:ok, node()} end)
        {:ok, _} = Loadnorm.Node.start_link(name: #{inspect(Program.unique_node())})
        replies = [Flow.call(:f, :node), Flow.call_module(:f, :x, :node)]
        IO.inspect(replies -- [ok: node(), ok: node()], label: "wrong replies")
        """)

      assert Program.await_line(vm, "wrong replies") == "wrong replies: []"
    end

    test "go round in a circle from within a step", %{flow: flow} do
      start_flow(flow)
      back = {:apply, Flow, :call_module, [flow, :x, :node]}
      start_module(flow, :x, step: fn m, _ -> stamp(m, Flow.call(flow, back)) end)
      assert stamps(flow, [message(1)]) == [[{:ok, {:ok, node()}}]]
    end

    test "fail alone, and one that hangs is ended", %{flow: flow} do
      start_flow(flow)
      start_module(flow, :x, [])

      assert {:error, %Flow.Error{code: :call_failed, module: :x, original: :what}} =
               Flow.call_module(flow, :x, :what)

      test = self()
      hang = fn -> send(test, {:hanging, self()}) && Process.sleep(:infinity) end

      assert {:error, %Error{code: :unavailable}} =
               Flow.call(flow, {:apply, Kernel, :apply, [hang, []]}, 200)

      assert_receive {:hanging, handler}
      monitor = Process.monitor(handler)
      assert_receive {:DOWN, ^monitor, :process, _, _}
    end

    test "and inputs go by the modes", %{flow: flow} do
      start_flow(flow, mode: :input)
      start_module(flow, :silent, [], mode: :input)
      start_module(flow, :idle, [], mode: :api)
      assert stamps(flow, [message(1)]) == [[node()]]
      assert {:error, %Error{code: :unavailable}} = Flow.call(flow, :node)

      start({Flow, name: flow, mode: :api})
      assert {:error, %Error{code: :bad_request}} = Flow.call(flow, :node)
      assert Flow.call_module(flow, :idle, :node) == {:ok, node()}
      assert {:error, %Error{code: :unavailable}} = Flow.call_module(flow, :silent, :node)

      start({Flow, name: "calls only", mode: :api})
      assert {:error, %Error{code: :unavailable}} = Flow.process("calls only", [])
    end
  end

  test "a watcher gets the status at an interval, also while there is no flow", %{flow: flow} do
    watch = Flow.watch(flow, 5)
    assert_receive {:flow_status, ^flow, {:error, %Error{code: :unavailable}}}
    start_flow(flow, requires: [:x])

    assert_receive {:flow_status, ^flow,
                    {:ok, %{phases: [:a, :b], modules: %{x: %{state: :down}}}}}

    start_module(flow, :x, [])
    assert_receive {:flow_status, ^flow, {:ok, %{state: :ready, modules: %{x: module}}}}
    assert %{label: "Stamps each message", required: true, state: :up} = module
    assert Flow.unwatch(watch) == :ok
    refute Process.alive?(watch)
  end
end
