defmodule Loadnorm.Flow.Run do
  @moduledoc false
  # Takes messages through a flow, on the node of one of its instances.
  #
  # Each message first gets its stops, `{place of the phase, priority, module, phase}`, in order. A
  # batch then makes every stop that any of its messages has, and takes those messages along.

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
      {:ok, results} -> Server.count(server, :flow, tally(results))
      {:error, _error} -> Server.count(server, :flow, %{unavailable: length(messages)})
    end

    outcome
  end

  defp run_batches(server, messages, done) do
    {batch, rest} = Enum.split(messages, @batch_size)

    with {:ok, plan} <- Server.plan(server),
         {:ok, joins} <- gather_joins(plan, batch),
         travellers = set_out(batch, joins, plan.phases, nil),
         {:ok, travellers} <- travel(all_stops(travellers), travellers, plan) do
      done = Enum.reverse(:lists.zipwith(&to_result/2, travellers, batch), done)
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

  # A traveller is `{:on_its_way, message, stops}`, `:ignored` or `{:error, error}`. Most messages
  # have the stops of the one before.
  defp set_out([], [], _phases, _previous), do: []

  defp set_out([message | messages], [joins | rest], phases, previous) do
    key = {choose_phases(phases, message), joins}

    stops =
      case previous do
        {^key, stops} -> stops
        _other -> find_stops(key)
      end

    traveller = if is_list(stops), do: {:on_its_way, message, stops}, else: {:error, stops}
    [traveller | set_out(messages, rest, phases, {key, stops})]
  end

  defp choose_phases(phases, _message) when is_list(phases), do: phases

  defp choose_phases(choose, message) do
    phases = choose.(message)
    if Lifecycle.names?(phases), do: phases, else: Flow.Error.new({:bad_return, phases}, [])
  catch
    kind, value -> Flow.Error.caught(kind, value, __STACKTRACE__, [])
  end

  defp find_stops({phases, joins}) do
    with nil <- Enum.find([phases | Enum.map(joins, &elem(&1, 1))], &is_struct(&1, Flow.Error)) do
      :lists.usort(
        for {phase, place} <- Enum.with_index(phases),
            {name, joined} <- joins,
            {^phase, priority} <- joined,
            do: {place, priority, name, phase}
      )
    end
  end

  defp all_stops(travellers) do
    lists = for {:on_its_way, _message, stops} <- travellers, do: stops
    lists |> Enum.dedup() |> Enum.concat() |> :lists.usort()
  end

  defp travel([], travellers, _plan), do: {:ok, travellers}

  defp travel([stop | stops], travellers, plan) do
    messages = for {:on_its_way, message, [^stop | _]} <- travellers, do: message

    with {:ok, replies} <- visit(stop, messages, plan),
         do: travel(stops, move_on(travellers, stop, replies), plan)
  end

  defp visit(_stop, [], _plan), do: {:ok, []}

  defp visit({_place, _priority, name, phase}, messages, plan) do
    case dispatch(plan, name, &Instance.step(&1, phase, messages, plan.timeout)) do
      {:ok, replies} ->
        Server.count(plan.server, {name, phase}, tally(replies))
        {:ok, replies}

      none ->
        Server.count(plan.server, {name, phase}, %{unavailable: length(messages)})
        with :skipped <- none, do: {:ok, Enum.map(messages, fn _ -> :unchanged end)}
    end
  end

  defp move_on([{:on_its_way, message, [stop | stops]} | travellers], stop, [reply | replies]) do
    traveller =
      case reply do
        :unchanged -> {:on_its_way, message, stops}
        {:ok, changed} -> {:on_its_way, changed, stops}
        ignored_or_failed -> ignored_or_failed
      end

    [traveller | move_on(travellers, stop, replies)]
  end

  defp move_on(travellers, _stop, []), do: travellers

  defp move_on([other | travellers], stop, replies),
    do: [other | move_on(travellers, stop, replies)]

  defp to_result({:on_its_way, message, []}, _original), do: {:ok, message}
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

  defp tally(results) do
    ignored = Enum.count(results, &(&1 == :ignored))
    failed = Enum.count(results, &match?({:error, _}, &1))
    %{passed: length(results) - ignored - failed, ignored: ignored, failed: failed}
  end
end
