defmodule Loadnorm.Subscription do
  @moduledoc false
  # The stream behind `Loadnorm.subscribe/3`.
  #
  # A relay process is the node's subscriber on the consumer's behalf. It takes the link, so a lost
  # node raises in the consumer and does not kill it, and the batches read ahead wait in the relay's
  # mailbox and not in the consumer's.

  alias Loadnorm.{Batch, Error, Options, Row, Transport}

  # Enough for the node to work while the consumer does.
  @batches_ahead 4

  @spec stream(node(), String.t(), keyword()) :: Enumerable.t()
  def stream(node, pipeline, opts) do
    {own, for_node} = Keyword.split(opts, [:struct, :timeout])
    options = Options.new!([via: {:node, node}, pipeline: pipeline] ++ own)
    Enum.each(for_node, &check_option!/1)
    request = {:subscribe, pipeline, [rows: true] ++ Enum.uniq_by(for_node, &elem(&1, 0))}
    Stream.resource(fn -> start(request, options) end, &next(&1, options), &stop/1)
  end

  defp check_option!({:from, from}) when from in [:beginning, :end], do: :ok
  defp check_option!({:from, {:timestamp, ms}}) when is_integer(ms), do: :ok
  defp check_option!({:follow, follow}) when is_boolean(follow), do: :ok
  defp check_option!({:group, group}) when is_binary(group) or is_nil(group), do: :ok
  defp check_option!({:partition, partition}) when partition in [:all, nil], do: :ok
  defp check_option!({:partition, number}) when is_integer(number) and number >= 0, do: :ok

  defp check_option!(option) do
    raise ArgumentError,
          "expected from: :beginning | :end | {:timestamp, ms}, follow: boolean, group: string, " <>
            "partition: number | :all, struct: or timeout:, got: #{inspect(option)}"
  end

  defp start(request, options), do: spawn(__MODULE__, :relay, [self(), request, options])

  defp stop(relay), do: Process.exit(relay, :kill)

  defp next(relay, options) do
    case ask(relay) do
      {:batch, rows} -> {[decode(rows, options)], relay}
      :end -> {:halt, relay}
      {:error, error} -> raise error
    end
  end

  defp ask(relay) do
    monitor = :erlang.monitor(:process, relay, alias: :reply_demonitor)
    send(relay, {:next, monitor})

    receive do
      {^monitor, event} ->
        event

      {:DOWN, ^monitor, :process, _relay, reason} ->
        {:error, Error.unavailable("The subscription was ended (#{inspect(reason)}).")}
    end
  end

  defp decode(binary, options) do
    {batch, module, names, from, topic, origins} = :erlang.binary_to_term(binary)
    module = options.struct || module
    %Batch{} = batch
    %{batch | messages: to_messages(batch.messages, origins, module, names, from, topic)}
  end

  defp to_messages([], <<>>, _module, _names, _from, _topic), do: []

  defp to_messages([row | rows], origins, module, names, from, topic) do
    <<partition::32, offset::64, origins::binary>> = origins
    origin = %{topic: topic, partition: partition, offset: offset}

    [
      Row.to_message(row, module, names, from, origin)
      | to_messages(rows, origins, module, names, from, topic)
    ]
  end

  @doc false
  @spec relay(pid(), tuple(), Options.t()) :: :ok
  def relay(consumer, request, %Options{via: {:node, node}} = options) do
    Process.flag(:trap_exit, true)
    state = %{consumer: Process.monitor(consumer), options: options}

    call = :gen_server.send_request({:loadnorm, node}, request)

    case await_start(call, state) do
      {:ok, source} ->
        send(source, {:demand, @batches_ahead})
        serve(source, state)

      {:error, _error} = refusal ->
        with {:ok, to} <- await_ask(state), do: reply(to, refusal)

      :ok ->
        :ok
    end
  end

  defp await_start(call, %{consumer: consumer, options: %{via: {:node, node}} = options} = state) do
    receive do
      {:DOWN, ^consumer, :process, _pid, _reason} ->
        :ok

      message when elem(message, 0) not in [:next, :EXIT] ->
        case :gen_server.check_response(message, call) do
          {:reply, reply} -> reply
          {:error, _no_connection} -> Transport.failure(options, {:nodedown, node})
          :no_reply -> await_start(call, state)
        end
    after
      options.timeout -> Transport.failure(options, :not_started)
    end
  end

  defp serve(source, state) do
    with {:ok, to} <- await_ask(state),
         {:ok, event} <- await_event(source, state),
         :ok <- reply(to, event),
         {:batch, _rows} <- event do
      # Without :noconnect, a send to a lost node would set up a new connection.
      Process.send(source, {:demand, 1}, [:noconnect])
      serve(source, state)
    else
      _over -> :ok
    end
  end

  defp await_ask(%{consumer: consumer}) do
    receive do
      {:next, to} -> {:ok, to}
      {:DOWN, ^consumer, :process, _pid, _reason} -> :ok
    end
  end

  defp await_event(source, %{consumer: consumer, options: options}) do
    receive do
      {:loadnorm, ^source, event} -> {:ok, event}
      {:EXIT, ^source, reason} -> {:ok, Transport.failure(options, reason)}
      {:DOWN, ^consumer, :process, _pid, _reason} -> :ok
    end
  end

  defp reply(to, event) do
    send(to, {to, event})
    :ok
  end
end
