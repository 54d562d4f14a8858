defmodule Loadnorm.Flow.Roster do
  @moduledoc false
  # What an instance of the application knows of the modules' instances: each one's last report,
  # when that came, and the fault since, if any.

  alias Loadnorm.Flow

  @missed_heartbeats 3

  @type t :: %{pid() => map()}

  @doc "A new instance takes the place of those of its name that have ended."
  @spec put(t(), map()) :: t()
  def put(roster, %{pid: pid, name: name} = report) do
    replaced = for {old, %{name: ^name, fault: {:ended, _}}} <- roster, !roster[pid], do: old

    roster
    |> Map.drop(replaced)
    |> Map.put(pid, Map.merge(report, %{heard_at: now(), fault: nil}))
  end

  @doc "It is down until its next report."
  @spec put_fault(t(), pid(), {:ended, term()} | :timeout) :: t()
  def put_fault(roster, pid, fault) do
    case roster do
      %{^pid => %{fault: {:ended, _reason}}} -> roster
      %{^pid => instance} -> %{roster | pid => %{instance | fault: fault}}
      %{} -> roster
    end
  end

  @doc "Whether it has been admitted, and has not ended or left since."
  @spec member?(t(), pid()) :: boolean()
  def member?(roster, pid), do: is_map_key(roster, pid) and member?(roster[pid])

  defp member?(instance),
    do: instance.state in [:waiting, :ready] and not match?({:ended, _}, instance.fault)

  @spec refused?(t(), pid()) :: boolean()
  def refused?(roster, pid), do: match?(%{^pid => %{state: {:disabled, _reason}}}, roster)

  @doc "Other code that runs under the same name, if there is any."
  @spec rival(t(), map()) :: module() | nil
  def rival(roster, %{name: name, callbacks: callbacks}) do
    Enum.find_value(roster, fn {_pid, other} ->
      if other.name == name and other.callbacks != callbacks and member?(other),
        do: other.callbacks
    end)
  end

  @doc "The instances that are up and take input, by name."
  @spec for_input(t()) :: %{Flow.name() => [pid()]}
  def for_input(roster),
    do: roster |> up() |> Enum.filter(& &1.takes_input?) |> Enum.group_by(& &1.name, & &1.pid)

  @spec endpoints(t(), Flow.name()) :: [Flow.Call.endpoint()]
  def endpoints(roster, name),
    do: for(%{name: ^name, endpoint: {_, _} = it} <- up(roster), do: it)

  @spec describe(t(), Flow.name()) :: %{
          label: String.t() | nil,
          state: Flow.state(),
          instances: [map()]
        }
  def describe(roster, name) do
    own = for {_pid, %{name: ^name} = instance} <- roster, do: instance

    instances =
      for %{pid: pid, mode: mode} = instance <- own, {state, reason} = condition(instance) do
        %{pid: pid, node: node(pid), mode: mode, state: state, reason: reason}
      end

    states = Enum.map(instances, & &1.state)
    state = Enum.find([:up, :starting, :down, :disabled], :down, &(&1 in states))
    %{label: Enum.find_value(own, & &1.label), state: state, instances: instances}
  end

  defp up(roster), do: for({_pid, it} <- roster, condition(it) == {:up, nil}, do: it)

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
