defmodule Loadnorm.Flow.Request do
  @moduledoc false
  # Requests between the processes of a flow, whose timeouts hold when a node is frozen.
  #
  # The VM suspends a process that sends on a full connection, or monitors across one, whatever its
  # timeout. So whatever might be suspended is done here by a process of its own.
  #
  # A request arrives as `{Request, id, request}`, and is answered with `reply/2`. While its caller
  # waits, `{Request, id, :ping}` arrives now and then, and `pong/1` starts the timeout again. A
  # caller that gives up sends `{Request, id, :cancel}`.

  @pings_per_timeout 10

  @type id :: reference()
  @type outcome :: {:ok, term()} | {:error, reason :: term()}

  @doc "Waits for the reply until the process ends, or leaves the pings unanswered for `timeout`."
  @spec call(pid(), term(), pos_integer()) :: outcome()
  def call(pid, request, timeout) when node(pid) == node() do
    id = :erlang.monitor(:process, pid, alias: :demonitor)
    outcome = exchange(id, pid, request, timeout)
    close(id)
    outcome
  end

  def call(pid, request, timeout),
    do: with_helper(:watch, [self(), pid], &exchange(&1, pid, request, timeout))

  @doc "Applies a function on a process's node, and waits for as long as that process answers pings."
  @spec apply_beside(pid(), {module(), atom(), list()}, pos_integer()) :: outcome()
  def apply_beside(pid, function, timeout),
    do: with_helper(:run, [node(pid), function, :infinity], &await_pinging(&1, pid, timeout))

  @doc "Applies a function on a node, in a process of its own, and waits for `timeout` at most."
  @spec apply_on(node(), {module(), atom(), list()}, pos_integer()) :: outcome()
  def apply_on(node, function, timeout) do
    with :silence <- with_helper(:run, [node, function, timeout], &await(&1, timeout)),
         do: {:error, :timeout}
  end

  @spec reply(id(), term()) :: :ok
  def reply(id, reply), do: post(id, {id, {:ok, reply}})

  @spec pong(id()) :: :ok
  def pong(id), do: post(id, {id, :pong})

  @doc "Sends without waiting or connecting. On a full connection, messages may change order."
  @spec post(pid() | id(), term()) :: :ok
  def post(to, message) do
    _outcome =
      with :nosuspend <- Process.send(to, message, [:noconnect, :nosuspend]),
           do: spawn(Process, :send, [to, message, [:noconnect]])

    :ok
  end

  @doc "Like `Process.monitor/1`, but the `:DOWN` has another pid."
  @spec monitor(pid()) :: reference()
  def monitor(pid), do: Process.monitor(spawn(__MODULE__, :watch, [self(), pid]))

  defp exchange(id, pid, request, timeout) do
    post(pid, {__MODULE__, id, request})

    with {:error, :timeout} = timed_out <- await_pinging(id, pid, timeout) do
      post(pid, {__MODULE__, id, :cancel})
      timed_out
    end
  end

  @doc "A helper that ends as the process does, or with its caller."
  @spec watch(pid(), pid()) :: no_return()
  def watch(caller, pid) do
    Enum.each([caller, pid], &Process.monitor/1)
    receive do: ({:DOWN, _monitor, :process, _pid, reason} -> exit(reason))
  end

  @doc "A helper whose exit carries the function's outcome."
  @spec run(node(), {module(), atom(), list()}, timeout()) :: no_return()
  def run(node, function, timeout), do: exit({__MODULE__, try_apply(node, function, timeout)})

  defp try_apply(node, {module, function, arguments}, timeout) do
    {:ok, :erpc.call(node, module, function, arguments, timeout)}
  catch
    :error, {:erpc, reason} -> {:error, reason}
    _kind, reason -> {:error, reason}
  end

  defp with_helper(function, arguments, wait) do
    {helper, id} = Process.spawn(__MODULE__, function, arguments, monitor: [alias: :demonitor])
    outcome = wait.(id)
    close(id)
    Process.exit(helper, :kill)
    outcome
  end

  # The id is an alias that ends with the monitor, so nothing late reaches the caller's mailbox.
  defp close(id) do
    Process.demonitor(id, [:flush])
    flush(id)
  end

  defp await_pinging(id, pid, timeout, unanswered \\ 0) do
    case await(id, div(timeout - 1, @pings_per_timeout) + 1) do
      :pong ->
        await_pinging(id, pid, timeout)

      :silence when unanswered < @pings_per_timeout ->
        post(pid, {__MODULE__, id, :ping})
        await_pinging(id, pid, timeout, unanswered + 1)

      :silence ->
        {:error, :timeout}

      outcome ->
        outcome
    end
  end

  defp await(id, timeout) do
    receive do
      {^id, answer} -> answer
      {:DOWN, ^id, :process, _helper, {__MODULE__, outcome}} -> outcome
      {:DOWN, ^id, :process, _pid, reason} -> {:error, reason}
    after
      timeout -> :silence
    end
  end

  defp flush(id) do
    receive do
      {^id, _answer} -> flush(id)
    after
      0 -> :ok
    end
  end
end
