defmodule Loadnorm.Transport do
  @moduledoc false
  # Carries requests to a port or a node, one at a time or several at once.
  #
  # Requests and replies travel as binaries, which processes pass on without copying. Once a
  # request is awaited or abandoned, nothing of it can reach the caller's mailbox.

  alias Loadnorm.{Distribution, Error, Options}

  @opaque pending :: {:port, :gen_server.request_id()} | {:node, pid(), reference()}

  @type outcome :: {:ok, term()} | {:error, Error.t()}

  @doc """
  A request and its reply. Each clause makes the reference that it waits for, which lets the VM
  skip whatever else is in the caller's mailbox.
  """
  @spec call(Options.t(), term()) :: outcome()
  def call(%Options{via: {:port, server}} = options, request) do
    server
    |> try_call({:request, :erlang.term_to_binary(request)}, options.timeout)
    |> decode(options)
  end

  def call(%Options{via: {:node, _node}} = options, request),
    do: options |> call_relayed(framed(request)) |> decode(options)

  @doc "A request that only a node takes. A failure is the reply `{:error, error}`."
  @spec call_node(Options.t(), term()) :: term()
  def call_node(options, request) do
    with {:failed, reason} <- call_relayed(options, request), do: failure(options, reason)
  end

  defp call_relayed(%Options{via: {:node, node}, timeout: timeout}, request) do
    {relay, monitor} = :erlang.spawn_monitor(__MODULE__, :relay, [node, request])
    await_relay(relay, monitor, timeout)
  end

  @spec request(Options.t(), term()) :: pending()
  def request(%Options{via: {:port, server}}, request),
    do: {:port, :gen_server.send_request(server, {:request, :erlang.term_to_binary(request)})}

  def request(%Options{via: {:node, node}}, request) do
    {relay, monitor} = :erlang.spawn_monitor(__MODULE__, :relay, [node, framed(request)])

    {:node, relay, monitor}
  end

  @spec await(Options.t(), pending()) :: outcome()
  def await(options, pending), do: pending |> receive_reply(options.timeout) |> decode(options)

  @spec abandon(pending()) :: :ok
  def abandon(pending) do
    _reply = receive_reply(pending, 0)
    :ok
  end

  @doc """
  Calls a node on a caller's behalf. A C node answers to a pid and not to an alias, so a late reply
  must find that process gone. A full connection also suspends it, before any timeout could start.
  """
  @spec relay(node(), term()) :: no_return()
  def relay(node, request), do: exit({:relayed, call_unmonitored(node, request)})

  # The monitor of `GenServer.call/3` would add two frames to each call, and tell no more than this.
  defp call_unmonitored(node, request) do
    if Node.alive?() and node != node() do
      Node.monitor(node, true)
      send({:loadnorm, node}, {:"$gen_call", {self(), :reply}, request})

      receive do
        {:reply, reply} -> reply
        {:nodedown, ^node} = reason -> {:failed, reason}
      end
    else
      {:failed, {:nodedown, node}}
    end
  end

  defp framed(request), do: {:frame, :erlang.term_to_binary(request)}

  defp try_call(server, request, timeout) do
    GenServer.call(server, request, timeout)
  catch
    :exit, {reason, _call} -> {:failed, reason}
  end

  defp receive_reply({:node, relay, monitor}, timeout), do: await_relay(relay, monitor, timeout)

  defp receive_reply({:port, id}, timeout) do
    case :gen_server.receive_response(id, timeout) do
      {:reply, reply} -> reply
      {:error, {reason, _server}} -> {:failed, reason}
      :timeout -> {:failed, :timeout}
    end
  end

  defp await_relay(relay, monitor, timeout) do
    receive do
      {:DOWN, ^monitor, :process, _relay, {:relayed, reply}} -> reply
      {:DOWN, ^monitor, :process, _relay, reason} -> {:failed, reason}
    after
      timeout ->
        Process.demonitor(monitor, [:flush])
        Process.exit(relay, :kill)
        {:failed, :timeout}
    end
  end

  defp decode(frame, _options) when is_binary(frame), do: {:ok, :erlang.binary_to_term(frame)}
  # A node refuses an oversized request without looking inside it.
  defp decode({:error, %Error{}} = refusal, _options), do: {:ok, refusal}

  defp decode({:failed, reason}, options), do: failure(options, reason)

  @spec failure(Options.t(), term()) :: {:error, Error.t()}
  def failure(%Options{via: {kind, name}, timeout: timeout}, reason) do
    message = "Expected a reply from the #{kind} #{inspect(name)}, but #{cause(reason, timeout)}."
    {:error, Error.unavailable(message)}
  end

  defp cause(:timeout, timeout), do: "none came in #{timeout} ms"

  defp cause(:not_started, timeout),
    do:
      "none came in #{timeout} ms; it may be waiting for Kafka or for the topic, as its log says"

  defp cause(:noconnection, _timeout), do: "the connection was lost"
  defp cause(:noproc, _timeout), do: "it is not started"
  defp cause({:program_ended, reason}, _timeout), do: "its program ended (#{inspect(reason)})"

  defp cause({:nodedown, node}, _timeout) do
    cond do
      obstacle = Distribution.obstacle(node) ->
        "there is no connection to it: #{obstacle}"

      Node.alive?() ->
        "there is no connection to it; check that it runs, its name, the cookie, and that it " <>
          "uses the epmd port #{Distribution.epmd_port()}, as this VM does"

      true ->
        "this VM is not distributed; start it with --sname, or use Loadnorm.Node"
    end
  end

  defp cause(reason, _timeout), do: "it stopped (#{inspect(reason)})"
end
