defmodule Loadnorm.Flow.Reconnect do
  @moduledoc false
  # Connects again to a lost node that had an instance of an application or of a module. The VM
  # connects only when something is sent, and `:pg` forgets a lost node, so nothing else would.

  use GenServer

  alias Loadnorm.Flow.Groups

  @first_pause_ms 500
  @longest_pause_ms 10_000
  # A node whose name changes with each deployment never returns.
  @give_up_ms :timer.hours(24)

  @spec start_link(term()) :: GenServer.on_start()
  def start_link(_opts), do: GenServer.start_link(__MODULE__, nil, name: __MODULE__)

  # The state maps each such node to `:connected`, or to the timer of the next attempt.
  @impl true
  def init(nil) do
    :ok = :net_kernel.monitor_nodes(true)
    _relay = Groups.announce_all_joins()
    {:ok, %{}}
  end

  @impl true
  def handle_info({Groups, :joined, {_flow, role}, pids}, nodes)
      when role in [:application, :module] do
    added = for pid <- pids, node(pid) != node(), into: %{}, do: {node(pid), :connected}
    {:noreply, Map.merge(added, nodes)}
  end

  def handle_info({:nodeup, node}, nodes), do: {:noreply, Map.replace(nodes, node, :connected)}

  def handle_info({:nodedown, node}, nodes) when is_map_key(nodes, node),
    do: {:noreply, %{nodes | node => schedule(node, 0)}}

  def handle_info({:timeout, timer, {node, waited}}, nodes) do
    cond do
      nodes[node] != timer ->
        {:noreply, nodes}

      waited > @give_up_ms ->
        {:noreply, Map.delete(nodes, node)}

      true ->
        # Unlike `Node.connect/1`, a send does not wait, and obeys the kernel's `dist_auto_connect`.
        _outcome = Process.send({__MODULE__, node}, :hello, [:nosuspend])
        {:noreply, %{nodes | node => schedule(node, waited)}}
    end
  end

  def handle_info(_other, nodes), do: {:noreply, nodes}

  defp schedule(node, waited) do
    pause = waited |> max(@first_pause_ms) |> min(@longest_pause_ms)
    :erlang.start_timer(pause, self(), {node, waited + pause})
  end
end
