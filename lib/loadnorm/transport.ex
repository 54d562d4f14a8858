defmodule Loadnorm.Transport do
  @moduledoc false
  # Sends requests to a port or a node without waiting, so that several can be under way.
  #
  # Requests and replies travel as binaries, which processes pass on without copying. Once a
  # request is awaited or abandoned, nothing of it can reach the caller's mailbox.

  alias Loadnorm.{Error, Options}

  @opaque pending :: {:port, :gen_server.request_id()} | {:node, pid(), reference()}

  @spec request(Options.t(), term()) :: pending()
  def request(options, request), do: send_frame(options, :erlang.term_to_binary(request))

  defp send_frame(%Options{via: {:port, server}}, frame),
    do: {:port, :gen_server.send_request(server, {:request, frame})}

  # A C node answers to a pid, not to an alias, so a late reply must find that process gone.
  defp send_frame(%Options{via: {:node, node}, timeout: timeout}, frame) do
    {relay, monitor} = :erlang.spawn_monitor(__MODULE__, :relay, [node, frame, timeout])
    {:node, relay, monitor}
  end

  @spec relay(node(), binary(), timeout()) :: no_return()
  def relay(node, frame, timeout) do
    outcome =
      try do
        {:ok, GenServer.call({:loadnorm, node}, {:frame, frame}, timeout)}
      catch
        :exit, {reason, _call} -> {:error, reason}
      end

    exit(outcome)
  end

  @spec await(Options.t(), pending()) :: {:ok, term()} | {:error, Error.t()}
  def await(options, pending) do
    case receive_reply(pending, options.timeout) do
      {:ok, reply} when is_binary(reply) -> {:ok, :erlang.binary_to_term(reply)}
      # A node refuses an oversized request without looking inside it.
      {:ok, {:error, %Error{}} = refusal} -> {:ok, refusal}
      {:error, reason} -> {:error, Error.unavailable(describe(options, reason))}
    end
  end

  @spec abandon(pending()) :: :ok
  def abandon({:port, _id} = pending) do
    _reply = receive_reply(pending, 0)
    :ok
  end

  def abandon({:node, relay, monitor}) do
    Process.demonitor(monitor, [:flush])
    Process.exit(relay, :kill)
    :ok
  end

  defp receive_reply({:port, id}, timeout) do
    case :gen_server.receive_response(id, timeout) do
      {:reply, outcome} -> outcome
      {:error, {reason, _server}} -> {:error, reason}
      :timeout -> {:error, :timeout}
    end
  end

  defp receive_reply({:node, _relay, monitor}, _timeout_is_the_relays) do
    receive do
      {:DOWN, ^monitor, :process, _relay, {tag, _} = outcome} when tag in [:ok, :error] -> outcome
      {:DOWN, ^monitor, :process, _relay, reason} -> {:error, reason}
    end
  end

  defp describe(%Options{via: {kind, name}, timeout: timeout}, reason) do
    "Expected a reply from the #{kind} #{inspect(name)}, but #{cause(reason, timeout)}."
  end

  defp cause(:timeout, timeout), do: "none came in #{timeout} ms"
  defp cause(:noproc, _timeout), do: "it is not started"
  defp cause({:program_ended, reason}, _timeout), do: "its program ended (#{inspect(reason)})"

  defp cause({:nodedown, _node}, _timeout) do
    if Node.alive?(),
      do: "there is no connection to it; check that it runs, its name and the cookie",
      else: "this VM is not distributed; start it with --sname, or use Loadnorm.Node"
  end

  defp cause(reason, _timeout), do: "it stopped (#{inspect(reason)})"
end
