defmodule Loadnorm.Flow.Instance do
  @moduledoc false
  # The process of a module. It sends its heartbeats and answers pings itself, between the messages
  # of a batch too, so they stop when a step hangs and not when there is much to do.

  use GenServer

  require Logger

  alias Loadnorm.Flow
  alias Loadnorm.Flow.{Call, Groups, Lifecycle, Request, Required, Server}

  @doc "What the module joins, for each metadata: a list, or a `Loadnorm.Flow.Error`."
  @spec phases(pid(), [Flow.Module.metadata()], pos_integer()) :: Request.outcome()
  def phases(instance, metadata, timeout),
    do: Request.call(instance, {:phases, metadata}, timeout)

  @doc "A `t:Loadnorm.Flow.result/0` or `:unchanged`, for each message."
  @spec step(pid(), Flow.phase(), [map()], pos_integer()) :: Request.outcome()
  def step(instance, phase, messages, timeout),
    do: Request.call(instance, {:step, phase, messages}, timeout)

  @impl true
  def init(settings) do
    _relay = Groups.announce_joins(settings.application, :application)
    {:ok, _timer} = :timer.send_interval(settings.heartbeat, {__MODULE__, :beat})

    own = %{
      state: :waiting,
      scope: Groups.monitor_scope(),
      takes_input?: settings.mode != :api and function_exported?(settings.callbacks, :step, 3),
      started?: false,
      data: nil,
      endpoint: nil,
      links: []
    }

    {:ok, enter(Map.merge(settings, own))}
  end

  @impl true
  def handle_call(:state, _from, s), do: {:reply, s.state, s}
  def handle_call(:unregister, _from, s), do: {:reply, :ok, withdraw(s, :unregistered)}

  def handle_call(:register, _from, s) when s.state in [:waiting, :ready],
    do: {:reply, :ok, announce(s)}

  def handle_call(:register, _from, s), do: {:reply, :ok, announce(enter(s))}

  @impl true
  def handle_info({Request, id, {:phases, metadata}}, s) do
    Request.reply(id, each(metadata, id, s, &ask(&1, s)))
    {:noreply, s}
  end

  def handle_info({Request, id, {:step, phase, messages}}, s) do
    Request.reply(id, each(messages, id, s, &take_step(&1, phase, s)))
    {:noreply, s}
  end

  def handle_info({__MODULE__, :beat}, s), do: {:noreply, beat(s)}
  def handle_info({Groups, :joined, _group, _pids}, s), do: {:noreply, announce(s)}

  def handle_info({Server, :registered}, %{state: :waiting} = s) do
    record_requirement(s)

    case start_once(s) do
      {:ok, s} -> {:noreply, announce(%{s | state: :ready})}
      {:error, reason} -> {:stop, reason, s}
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

  # From here on no message passes the module by, although no application has heard of it yet.
  defp enter(s) do
    Enum.each(roles(s), &Groups.join(s.application, &1))
    %{s | state: :waiting}
  end

  defp roles(%{takes_input?: true, optional: false} = s), do: [{:requiring, s.name}, :module]
  defp roles(_s), do: [:module]

  defp record_requirement(%{takes_input?: false}), do: :ok
  defp record_requirement(%{optional: false} = s), do: Required.remember(s.application, s.name)

  defp record_requirement(s) do
    _silent_nodes = Required.forget(s.application, s.name)
    :ok
  end

  defp withdraw(s, state) do
    Enum.each(roles(s), &Groups.leave(s.application, &1))
    announce(%{s | state: state})
  end

  defp beat(s), do: if(s.state in [:waiting, :ready], do: announce(s), else: s)

  # Each word to the application says everything, so an instance of it that is new needs no other.
  defp announce(s) do
    report =
      s
      |> Map.take([:name, :label, :mode, :callbacks, :heartbeat, :endpoint, :state, :takes_input?])
      |> Map.put(:pid, self())

    Enum.each(Groups.members(s.application, :application), &Server.report(&1, report))
    s
  end

  # Heartbeats that are due go out before the reply too, so that a slow last step leaves it up.
  defp each(items, id, s, work) do
    receive do
      # Work that nobody waits for any more would keep an overloaded instance from catching up.
      {Request, ^id, :cancel} ->
        []

      # Those whose batches wait behind this one ask too.
      {Request, waiting, :ping} ->
        Request.pong(waiting)
        each(items, id, s, work)

      {__MODULE__, :beat} ->
        each(items, id, beat(s), work)

      {Groups, :joined, _group, _pids} ->
        each(items, id, announce(s), work)
    after
      0 ->
        case items do
          [item | rest] -> [work.(item) | each(rest, id, s, work)]
          [] -> []
        end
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
