defmodule Loadnorm.Flow.Instance do
  @moduledoc false
  # The process of a module. It sends its heartbeats itself, also between the messages of a batch,
  # so they stop when a step hangs and not when there is much to do.

  use GenServer

  require Logger

  alias Loadnorm.Flow
  alias Loadnorm.Flow.{Call, Groups, Lifecycle, Server}

  @doc "What the module joins, for each metadata. Exits as `GenServer.call/3` does."
  @spec phases(pid(), [Flow.Module.metadata()], timeout()) :: [list() | Flow.Error.t()]
  def phases(instance, metadata, timeout), do: request(instance, :phases, metadata, timeout)

  @spec step(pid(), Flow.phase(), [map()], timeout()) :: [Flow.result() | :unchanged]
  def step(instance, phase, messages, timeout),
    do: request(instance, {:step, phase}, messages, timeout)

  # Work that nobody waits for any more would keep an overloaded instance from catching up.
  defp request(instance, job, items, timeout) do
    id = make_ref()

    try do
      GenServer.call(instance, {job, id, items}, timeout)
    catch
      :exit, reason ->
        _sent = Process.send(instance, {__MODULE__, :cancel, id}, [:noconnect, :nosuspend])
        exit(reason)
    end
  end

  @impl true
  def init(settings) do
    _relay = Groups.announce_joins(settings.application, :application)
    {:ok, _timer} = :timer.send_interval(settings.heartbeat, {__MODULE__, :beat})

    own = %{
      state: :waiting,
      scope: Groups.monitor_scope(),
      started?: false,
      data: nil,
      endpoint: nil,
      links: []
    }

    {:ok, Map.merge(settings, own)}
  end

  @impl true
  def handle_call({:phases, id, metadata}, _from, s),
    do: {:reply, each(metadata, id, s, &ask(&1, s)), s}

  def handle_call({{:step, phase}, id, messages}, _from, s),
    do: {:reply, each(messages, id, s, &take_step(&1, phase, s)), s}

  def handle_call(:state, _from, s), do: {:reply, s.state, s}
  def handle_call(:unregister, _from, s), do: {:reply, :ok, withdraw(s, :unregistered)}
  def handle_call(:register, _from, %{state: :ready} = s), do: {:reply, :ok, s}
  def handle_call(:register, _from, s), do: {:reply, :ok, announce(%{s | state: :waiting})}

  @impl true
  def handle_info({__MODULE__, :beat}, s), do: {:noreply, beat(s)}
  def handle_info({Groups, :joined}, s), do: {:noreply, announce(s)}

  def handle_info({Server, :registered}, %{state: :waiting} = s) do
    case start_once(s) do
      {:ok, s} ->
        Groups.join(s.application, :module)
        {:noreply, announce(%{s | state: :ready})}

      {:error, reason} ->
        {:stop, reason, s}
    end
  end

  def handle_info({Server, {:refused, reason}}, s) when s.state in [:waiting, :ready] do
    Logger.warning(
      "#{inspect(s.application)} refused the module #{inspect(s.name)}: #{inspect(reason)}"
    )

    {:noreply, withdraw(s, {:disabled, reason})}
  end

  def handle_info({:DOWN, scope, :process, _pid, reason}, %{scope: scope} = s),
    do: {:stop, reason, s}

  # What the stages linked to, such as a connection, is part of the module.
  def handle_info({:EXIT, pid, reason}, s) when reason != :normal,
    do: if(pid in s.links, do: {:stop, reason, s}, else: {:noreply, s})

  def handle_info(_other, s), do: {:noreply, s}

  defp start_once(%{started?: true} = s), do: {:ok, s}

  defp start_once(s) do
    with {:ok, data} <- Lifecycle.run(s.callbacks, s.config) do
      {:links, links} = Process.info(self(), :links)
      # A task that a step starts may fail, which must cost only that message.
      Process.flag(:trap_exit, true)
      endpoint = if s.mode != :input, do: Call.open(s.callbacks, data)
      {:ok, %{s | started?: true, data: data, endpoint: endpoint, links: links}}
    end
  end

  defp withdraw(s, state) do
    Groups.leave(s.application, :module)
    announce(%{s | state: state})
  end

  defp beat(s), do: if(s.state in [:waiting, :ready], do: announce(s), else: s)

  # Each word to the application says everything, so an instance of it that is new needs no other.
  defp announce(s) do
    report =
      s
      |> Map.take([:name, :label, :mode, :callbacks, :heartbeat, :endpoint, :state])
      |> Map.merge(%{
        pid: self(),
        takes_input?: s.mode != :api and function_exported?(s.callbacks, :step, 3)
      })

    Enum.each(Groups.members(s.application, :application), &Server.report(&1, report))
    s
  end

  defp each([], _id, _s, _work), do: []

  defp each([item | rest] = items, id, s, work) do
    receive do
      {__MODULE__, :cancel, ^id} -> []
      {__MODULE__, :beat} -> each(items, id, beat(s), work)
      {Groups, :joined} -> each(items, id, announce(s), work)
    after
      0 -> [work.(item) | each(rest, id, s, work)]
    end
  end

  defp ask(metadata, s) do
    phases = s.callbacks.phases(metadata, s.data)

    if priorities?(phases),
      do: phases,
      else: Flow.Error.new({:bad_return, phases}, module: s.name)
  catch
    kind, value -> Flow.Error.caught(kind, value, __STACKTRACE__, module: s.name)
  end

  defp priorities?([{_phase, priority} | rest]) when is_integer(priority), do: priorities?(rest)
  defp priorities?(rest), do: rest == []

  defp take_step(message, phase, s) do
    case s.callbacks.step(message, phase, s.data) do
      # Spares the copy back. `===` would take -0.0 for 0.0 before OTP 27.
      %{type: _, timestamp: _, body: _} = result ->
        if :erts_debug.same(result, message), do: :unchanged, else: {:ok, result}

      :ignored ->
        :ignored

      {:error, reason} ->
        {:error, Flow.Error.new(reason, module: s.name, phase: phase)}

      other ->
        {:error, Flow.Error.new({:bad_return, other}, module: s.name, phase: phase)}
    end
  catch
    kind, value ->
      {:error, Flow.Error.caught(kind, value, __STACKTRACE__, module: s.name, phase: phase)}
  end
end
