defmodule Loadnorm.Flow.Members do
  @moduledoc false
  # What an instance of the application knows of the modules' instances: each one's last report,
  # when that came, and the fault since, if any.

  alias Loadnorm.Flow

  @missed_heartbeats 3

  @type t :: %{pid() => map()}

  @doc "A new instance takes the place of those of its name that have ended."
  @spec put(t(), map()) :: t()
  def put(members, %{pid: pid, name: name} = report) do
    replaced = for {old, %{name: ^name, fault: {:ended, _}}} <- members, !members[pid], do: old

    members
    |> Map.drop(replaced)
    |> Map.put(pid, Map.merge(report, %{heard_at: now(), fault: nil}))
  end

  @doc "It is down until its next report."
  @spec put_fault(t(), pid(), {:ended, term()} | :timeout) :: t()
  def put_fault(members, pid, fault) do
    case members do
      %{^pid => %{fault: {:ended, _reason}}} -> members
      %{^pid => instance} -> %{members | pid => %{instance | fault: fault}}
      %{} -> members
    end
  end

  @doc "Whether it has been admitted, and has not ended or left since."
  @spec member?(t(), pid()) :: boolean()
  def member?(members, pid), do: is_map_key(members, pid) and member?(members[pid])

  defp member?(instance),
    do: instance.state in [:waiting, :ready] and not match?({:ended, _}, instance.fault)

  @spec refused?(t(), pid()) :: boolean()
  def refused?(members, pid), do: match?(%{^pid => %{state: {:disabled, _reason}}}, members)

  @doc "Other code that runs under the same name, if there is any."
  @spec conflict(t(), map()) :: module() | nil
  def conflict(members, %{name: name, callbacks: callbacks}) do
    Enum.find_value(members, fn {_pid, other} ->
      if other.name == name and other.callbacks != callbacks and member?(other),
        do: other.callbacks
    end)
  end

  @doc "The instances that are up and take input, by name."
  @spec for_input(t()) :: %{Flow.name() => [pid()]}
  def for_input(members),
    do: members |> up() |> Enum.filter(& &1.takes_input?) |> Enum.group_by(& &1.name, & &1.pid)

  @spec endpoints(t(), Flow.name()) :: [Flow.Call.endpoint()]
  def endpoints(members, name),
    do: for(%{name: ^name, endpoint: {_, _} = it} <- up(members), do: it)

  @spec describe(t(), Flow.name()) :: %{
          label: String.t() | nil,
          state: Flow.state(),
          instances: [map()]
        }
  def describe(members, name) do
    own = for {_pid, %{name: ^name} = instance} <- members, do: instance

    instances =
      for %{pid: pid, mode: mode} = instance <- own, {state, reason} = condition(instance) do
        %{pid: pid, node: node(pid), mode: mode, state: state, reason: reason}
      end

    states = Enum.map(instances, & &1.state)
    state = Enum.find([:up, :starting, :down, :disabled], :down, &(&1 in states))
    %{label: Enum.find_value(own, & &1.label), state: state, instances: instances}
  end

  defp up(members), do: for({_pid, it} <- members, condition(it) == {:up, nil}, do: it)

  defp condition(%{fault: {:ended, reason}}), do: {:down, reason}
  defp condition(%{state: {:disabled, reason}}), do: {:disabled, reason}
  defp condition(%{fault: :timeout}), do: {:down, :timeout}
  defp condition(%{state: :waiting}), do: {:starting, nil}

  defp condition(%{heard_at: heard_at, heartbeat: heartbeat}) do
    if now() - heard_at > @missed_heartbeats * heartbeat,
      do: {:down, :no_heartbeat},
      else: {:up, nil}
  end

  defp now, do: System.monotonic_time(:millisecond)
end
