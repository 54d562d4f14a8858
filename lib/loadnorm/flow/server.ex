defmodule Loadnorm.Flow.Server do
  @moduledoc false
  # An instance of the application. It admits modules, says who can take work, and keeps the counts.
  # Messages never pass through it.

  use GenServer

  require Logger

  alias Loadnorm.{Error, Flow}
  alias Loadnorm.Flow.{Call, Groups, Lifecycle, Request, Required, Members}

  @sync_ms 5_000
  @admit_ms 1_000
  @no_counts %{passed: 0, ignored: 0, failed: 0, unavailable: 0}

  @typedoc "What one batch needs. The modules' instances are in the order in which to try them."
  @type plan :: %{
          server: pid(),
          name: Flow.name(),
          phases: term(),
          requires: [Flow.name()],
          timeout: pos_integer(),
          modules: %{Flow.name() => [pid()]}
        }

  @spec plan(pid()) :: {:ok, plan()} | {:error, Error.t()}
  def plan(server), do: GenServer.call(server, :plan, :infinity)

  @spec instances(pid(), Flow.name()) :: [pid()]
  def instances(server, module), do: GenServer.call(server, {:instances, module}, :infinity)

  @spec endpoint(pid(), Call.target(), timeout()) :: {:ok, Call.endpoint()} | {:error, Error.t()}
  def endpoint(server, target, timeout), do: GenServer.call(server, {:endpoint, target}, timeout)

  @spec status(Flow.name()) :: {:ok, Flow.status()} | {:error, Error.t()}
  def status(flow) do
    servers = Groups.nearest(flow, :input) ++ Groups.nearest(flow, :api)
    Enum.find_value(Enum.uniq(servers), Groups.none(flow, :application), &ask_status/1)
  end

  defp ask_status(server) do
    with {:error, _reason} <- Request.call(server, :status, 2 * @sync_ms), do: nil
  end

  @doc "A module's registration, heartbeat or leaving. A full connection drops only a heartbeat."
  @spec report(pid(), map()) :: :ok | :noconnect | :nosuspend
  def report(server, report) do
    options = if report.state == :ready, do: [:noconnect, :nosuspend], else: [:noconnect]
    Process.send(server, {:report, report}, options)
  end

  @spec timed_out(pid(), pid()) :: :ok
  def timed_out(server, instance), do: GenServer.cast(server, {:timed_out, instance})

  @spec count(pid(), :flow | {Flow.name(), Flow.phase()}, map()) :: :ok
  def count(server, subject, counts), do: GenServer.cast(server, {:count, subject, counts})

  @spec no_instance(Flow.name(), [Flow.name()]) :: {:error, Error.t()}
  def no_instance(flow, modules) do
    names = Enum.map_join(modules, " and ", &inspect/1)

    message =
      "Expected an instance of #{names} in #{inspect(flow)}, found none that is up. A module " <>
        "is required unless it has optional: true, or Loadnorm.Flow.forget/2 has removed it."

    {:error, Error.unavailable(message)}
  end

  @impl true
  def init(settings) do
    case Lifecycle.run(settings.callbacks, settings.config) do
      {:ok, data} ->
        roles = if settings.mode == :all, do: [:input, :api], else: [settings.mode]
        roles = [{:timeout, settings.timeout}] ++ roles ++ [:application]
        Enum.each(roles, &Groups.join(settings.name, &1))
        endpoint = Call.open(settings.callbacks, data)

        own = %{
          data: data,
          endpoint: endpoint,
          scope: Groups.monitor_scope(),
          members: %{},
          watched: MapSet.new(),
          counts: %{},
          turn: 0
        }

        {:ok, Map.merge(settings, own), {:continue, :sync}}

      {:error, reason} ->
        # A supervisor's report of a failed restart is not logged by default.
        Logger.error("The flow #{inspect(settings.name)} cannot start: #{inspect(reason)}")
        {:stop, reason}
    end
  end

  # The modules that are already at work report as they see us join. Until they have, calls would
  # fail, or pass the optional ones by.
  @impl true
  def handle_continue(:sync, s) do
    deadline = System.monotonic_time(:millisecond) + @sync_ms
    {:noreply, Enum.reduce(Groups.members(s.name, :module), s, &await_report(&1, &2, deadline))}
  end

  @impl true
  def handle_call(:plan, _from, s) do
    present = Members.for_input(s.members)
    requires = required(s)

    case missing(requires, present) do
      [] ->
        modules = Map.new(present, fn {name, pids} -> {name, rotate(pids, s.turn)} end)

        plan =
          s
          |> Map.take([:name, :phases, :timeout])
          |> Map.merge(%{server: self(), requires: requires, modules: modules})

        {:reply, {:ok, plan}, %{s | turn: s.turn + 1}}

      missing ->
        {:reply, no_instance(s.name, missing), s}
    end
  end

  def handle_call({:instances, name}, _from, s),
    do: {:reply, Map.get(Members.for_input(s.members), name, []), s}

  def handle_call({:endpoint, target}, _from, s), do: {:reply, find_endpoint(s, target), s}

  @impl true
  def handle_cast({:timed_out, pid}, s),
    do: {:noreply, %{s | members: Members.put_fault(s.members, pid, :timeout)}}

  def handle_cast({:count, subject, added}, s) do
    sums = Map.merge(Map.get(s.counts, subject, @no_counts), added, fn _key, a, b -> a + b end)
    {:noreply, put_in(s.counts[subject], sums)}
  end

  @impl true
  def handle_info({:report, report}, s), do: {:noreply, take_report(s, report)}

  def handle_info({Request, id, :status}, s) do
    Request.reply(id, describe(s))
    {:noreply, s}
  end

  def handle_info({Request, id, :ping}, s) do
    Request.pong(id)
    {:noreply, s}
  end

  def handle_info({:DOWN, scope, :process, _pid, reason}, %{scope: scope} = s),
    do: {:stop, reason, s}

  def handle_info({:DOWN, _monitor, :process, pid, reason}, s) do
    members = Members.put_fault(s.members, pid, {:ended, reason})
    {:noreply, %{s | members: members, watched: MapSet.delete(s.watched, pid)}}
  end

  def handle_info(_other, s), do: {:noreply, s}

  # An instance counts from its start, since admitting it takes time.
  defp required(s) do
    running =
      for {name, pids} <- Groups.tagged(s.name, :requiring),
          not Enum.all?(pids, &Members.refused?(s.members, &1)),
          do: name

    Enum.uniq(s.requires ++ running ++ Required.names(s.name))
  end

  defp missing(requires, present), do: Enum.reject(requires, &is_map_key(present, &1))

  defp await_report(pid, s, deadline) do
    monitor = Request.monitor(pid)

    s =
      receive do
        {:report, %{pid: ^pid} = report} -> take_report(s, report)
        {:DOWN, ^monitor, :process, _pid, _reason} -> s
      after
        max(deadline - System.monotonic_time(:millisecond), 0) -> s
      end

    Process.demonitor(monitor, [:flush])
    s
  end

  defp take_report(s, %{state: :unregistered, pid: pid}),
    do: %{s | members: Map.delete(s.members, pid)}

  defp take_report(s, %{pid: pid} = report) do
    _monitor = if pid not in s.watched, do: Process.monitor(pid)
    s = %{s | watched: MapSet.put(s.watched, pid)}

    case admit(s, report) do
      :undecided -> s
      decision -> %{s | members: Members.put(s.members, answer(report, decision))}
    end
  end

  defp answer(report, :ok) do
    if report.state == :waiting, do: Request.post(report.pid, {__MODULE__, :registered})
    report
  end

  defp answer(report, {:error, reason}) do
    Request.post(report.pid, {__MODULE__, {:refused, reason}})
    %{report | state: {:disabled, reason}}
  end

  defp admit(_s, %{state: {:disabled, _reason}}), do: :ok

  defp admit(s, report) do
    cond do
      Members.member?(s.members, report.pid) -> :ok
      conflict = Members.conflict(s.members, report) -> {:error, {:name_taken, conflict}}
      Lifecycle.has?(s.callbacks, :admit, 2) -> ask_callbacks(s, report)
      true -> :ok
    end
  end

  # In a process of its own, which `:erpc` starts when it has a timeout.
  defp ask_callbacks(s, report) do
    module = report |> Map.take([:name, :label, :mode]) |> Map.put(:node, node(report.pid))

    case :erpc.call(node(), s.callbacks, :admit, [module, s.data], @admit_ms) do
      :ok -> :ok
      {:error, reason} -> {:error, reason}
    end
  catch
    # A refusal is final, and this may pass. The next heartbeat asks again.
    kind, value ->
      Logger.error(
        "admit/2 of #{inspect(s.name)} failed: #{Exception.format_banner(kind, value)}"
      )

      :undecided
  end

  defp find_endpoint(%{endpoint: nil} = s, :application) do
    message = "Expected the flow #{inspect(s.name)} to have handle_api/2, found none."
    {:error, %Error{code: :bad_request, message: message}}
  end

  defp find_endpoint(s, :application), do: {:ok, s.endpoint}

  defp find_endpoint(s, {:module, name}) do
    case Members.endpoints(s.members, name) do
      [] ->
        {:error,
         Error.unavailable(
           "Expected an instance of #{inspect(name)} that takes calls, found none."
         )}

      endpoints ->
        {:ok, Enum.random(endpoints)}
    end
  end

  defp describe(s) do
    requires = required(s)
    names = Enum.uniq(requires ++ for({_pid, instance} <- s.members, do: instance.name))
    ready? = missing(requires, Members.for_input(s.members)) == []

    %{
      name: s.name,
      node: node(),
      mode: s.mode,
      state: if(ready?, do: :ready, else: :unavailable),
      phases: if(is_list(s.phases), do: s.phases, else: :per_message),
      counts: Map.get(s.counts, :flow, @no_counts),
      modules: Map.new(names, &{&1, describe_module(s, &1, &1 in requires)})
    }
  end

  defp describe_module(s, name, required?) do
    phases = for {{^name, phase}, counts} <- s.counts, into: %{}, do: {phase, counts}
    Map.merge(Members.describe(s.members, name), %{required: required?, phases: phases})
  end

  defp rotate(list, turn) do
    {front, back} = Enum.split(list, rem(turn, length(list)))
    back ++ front
  end
end
