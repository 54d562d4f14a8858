defmodule Loadnorm.Flow.Run do
  @moduledoc false
  # Takes messages through a flow, on the node of one of its instances.
  #
  # Each message first gets its steps, `{index of the phase, priority, module, phase}`, in order. A
  # batch then runs every step that any of its messages has, on just those messages.

  alias Loadnorm.{Error, Flow}
  alias Loadnorm.Flow.{Groups, Instance, Lifecycle, Request, Server}

  # Bounds what is copied at once, and how long an instance's other callers wait for their turn.
  @batch_size 256

  @spec process(Flow.name(), [map()]) :: {:ok, [Flow.result()]} | {:error, Error.t()}
  def process(flow, messages) do
    Enum.find_value(
      Groups.nearest(flow, :input),
      Groups.none(flow, :input),
      &try_on(&1, flow, messages)
    )
  end

  defp try_on(server, _flow, messages) when node(server) == node() do
    run(server, messages)
  catch
    :exit, _server_ended -> nil
  end

  defp try_on(server, flow, messages) do
    with {timeout, _servers} <-
           Enum.find(Groups.tagged(flow, :timeout), &(server in elem(&1, 1))),
         {:ok, outcome} <-
           Request.apply_beside(server, {__MODULE__, :run, [server, messages]}, timeout) do
      outcome
    else
      _lost -> nil
    end
  end

  @spec run(pid(), [map()]) :: {:ok, [Flow.result()]} | {:error, Error.t()}
  def run(server, messages) do
    outcome = run_batches(server, messages, [])

    case outcome do
      {:ok, results} -> Server.count(server, :flow, counts(results))
      {:error, _error} -> Server.count(server, :flow, %{unavailable: length(messages)})
    end

    outcome
  end

  defp run_batches(server, messages, done) do
    {batch, rest} = Enum.split(messages, @batch_size)

    with {:ok, plan} <- Server.plan(server),
         {:ok, joins} <- gather_joins(plan, batch),
         states = plan_steps(batch, joins, plan.phases, nil),
         {:ok, states} <- run_steps(all_steps(states), states, plan) do
      done = Enum.reverse(:lists.zipwith(&to_result/2, states, batch), done)
      if rest == [], do: {:ok, Enum.reverse(done)}, else: run_batches(server, rest, done)
    end
  end

  # For each message, `{module, what it joins}` for each module.
  defp gather_joins(plan, batch) do
    metadata = Enum.map(batch, &metadata/1)

    Enum.reduce_while(Map.keys(plan.modules), {:ok, Enum.map(batch, fn _ -> [] end)}, fn name,
                                                                                         {:ok,
                                                                                          joins} ->
      case dispatch(plan, name, &Instance.phases(&1, metadata, plan.timeout)) do
        {:ok, answers} -> {:cont, {:ok, :lists.zipwith(&[{name, &1} | &2], answers, joins)}}
        :skipped -> {:cont, {:ok, joins}}
        failure -> {:halt, failure}
      end
    end)
  end

  defp metadata(%{type: type, timestamp: timestamp, from: from, origin: origin}),
    do: %{type: type, timestamp: timestamp, from: from, origin: origin}

  defp metadata(message),
    do: Map.new([:type, :timestamp, :from, :origin], &{&1, Map.get(message, &1)})

  # A message's state is `{:in_flight, message, steps}`, `:ignored` or `{:error, error}`. Most messages
  # have the steps of the one before.
  defp plan_steps([], [], _phases, _previous), do: []

  defp plan_steps([message | messages], [joins | rest], phases, previous) do
    key = {choose_phases(phases, message), joins}

    steps =
      case previous do
        {^key, steps} -> steps
        _other -> find_steps(key)
      end

    state = if is_list(steps), do: {:in_flight, message, steps}, else: {:error, steps}
    [state | plan_steps(messages, rest, phases, {key, steps})]
  end

  defp choose_phases(phases, _message) when is_list(phases), do: phases

  defp choose_phases(choose, message) do
    phases = choose.(message)
    if Lifecycle.names?(phases), do: phases, else: Flow.Error.new({:bad_return, phases}, [])
  catch
    kind, value -> Flow.Error.caught(kind, value, __STACKTRACE__, [])
  end

  defp find_steps({phases, joins}) do
    with nil <- Enum.find([phases | Enum.map(joins, &elem(&1, 1))], &is_struct(&1, Flow.Error)) do
      :lists.usort(
        for {phase, index} <- Enum.with_index(phases),
            {name, joined} <- joins,
            {^phase, priority} <- joined,
            do: {index, priority, name, phase}
      )
    end
  end

  defp all_steps(states) do
    lists = for {:in_flight, _message, steps} <- states, do: steps
    lists |> Enum.dedup() |> Enum.concat() |> :lists.usort()
  end

  defp run_steps([], states, _plan), do: {:ok, states}

  defp run_steps([step | steps], states, plan) do
    messages = for {:in_flight, message, [^step | _]} <- states, do: message

    with {:ok, replies} <- run_step(step, messages, plan),
         do: run_steps(steps, apply_replies(states, step, replies), plan)
  end

  defp run_step(_step, [], _plan), do: {:ok, []}

  defp run_step({_index, _priority, name, phase}, messages, plan) do
    case dispatch(plan, name, &Instance.step(&1, phase, messages, plan.timeout)) do
      {:ok, replies} ->
        Server.count(plan.server, {name, phase}, counts(replies))
        {:ok, replies}

      none ->
        Server.count(plan.server, {name, phase}, %{unavailable: length(messages)})
        with :skipped <- none, do: {:ok, Enum.map(messages, fn _ -> :unchanged end)}
    end
  end

  defp apply_replies([{:in_flight, message, [step | steps]} | states], step, [reply | replies]) do
    state =
      case reply do
        :unchanged -> {:in_flight, message, steps}
        {:ok, changed} -> {:in_flight, changed, steps}
        ignored_or_failed -> ignored_or_failed
      end

    [state | apply_replies(states, step, replies)]
  end

  defp apply_replies(states, _step, []), do: states

  defp apply_replies([other | states], step, replies),
    do: [other | apply_replies(states, step, replies)]

  defp to_result({:in_flight, message, []}, _original), do: {:ok, message}
  defp to_result(:ignored, _original), do: :ignored
  defp to_result({:error, error}, original), do: {:error, %{error | original: original}}

  # Tries each of the module's instances that is up, once.
  defp dispatch(plan, name, work, tried \\ []) do
    up = Server.instances(plan.server, name) -- tried

    case Enum.find(plan.modules[name], List.first(up), &(&1 in up)) do
      nil ->
        if name in plan.requires, do: Server.no_instance(plan.name, [name]), else: :skipped

      pid ->
        with :failed <- attempt(plan, pid, work), do: dispatch(plan, name, work, [pid | tried])
    end
  end

  defp attempt(plan, pid, work) do
    with {:error, reason} <- work.(pid) do
      if reason == :timeout, do: Server.timed_out(plan.server, pid)
      :failed
    end
  end

  defp counts(results) do
    ignored = Enum.count(results, &(&1 == :ignored))
    failed = Enum.count(results, &match?({:error, _}, &1))
    %{passed: length(results) - ignored - failed, ignored: ignored, failed: failed}
  end
end
