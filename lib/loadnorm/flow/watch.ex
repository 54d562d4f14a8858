defmodule Loadnorm.Flow.Watch do
  @moduledoc false
  # Asks for a flow's status on a process's behalf, so it outlasts any instance of the flow.

  alias Loadnorm.Flow

  @spec start(Flow.name(), pos_integer()) :: pid()
  def start(flow, interval) do
    owner = self()
    spawn(fn -> report(flow, interval, owner, Process.monitor(owner)) end)
  end

  @spec stop(pid()) :: :ok
  def stop(watch) do
    monitor = Process.monitor(watch)
    Process.exit(watch, :kill)

    receive do
      {:DOWN, ^monitor, :process, _watch, _reason} -> :ok
    end
  end

  defp report(flow, interval, owner, monitor) do
    send(owner, {:flow_status, flow, Flow.status(flow)})

    receive do
      {:DOWN, ^monitor, :process, _owner, _reason} -> :ok
    after
      interval -> report(flow, interval, owner, monitor)
    end
  end
end
