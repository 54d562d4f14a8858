defmodule Loadnorm.Flow.Groups do
  @moduledoc false
  # The `:pg` groups through which the processes of a flow find one another.

  alias Loadnorm.{Error, Flow}

  @typedoc "The application's instances, those that take input or calls, and the ready modules."
  @type role :: :application | :input | :api | :module

  @spec child_spec(term()) :: Supervisor.child_spec()
  def child_spec(_opts), do: %{id: __MODULE__, start: {:pg, :start_link, [__MODULE__]}}

  @doc "Memberships end with the scope's process, so a member should too."
  @spec monitor_scope() :: reference()
  def monitor_scope, do: Process.monitor(__MODULE__)

  @spec join(Flow.name(), role()) :: :ok
  def join(flow, role), do: :pg.join(__MODULE__, {flow, role}, self())

  @spec leave(Flow.name(), role()) :: :ok
  def leave(flow, role) do
    _whether_joined = :pg.leave(__MODULE__, {flow, role}, self())
    :ok
  end

  @doc "The caller gets `{#{inspect(__MODULE__)}, :joined}` when the group has members, and gains more."
  @spec announce_joins(Flow.name(), role()) :: pid()
  def announce_joins(flow, role) do
    owner = self()

    # OTP 25's `:pg` crashes at the end of a process that is both a monitor and a member.
    spawn(fn ->
      {joins, members} = :pg.monitor(__MODULE__, {flow, role})
      if members != [], do: send(owner, {__MODULE__, :joined})
      relay(joins, owner, Process.monitor(owner))
    end)
  end

  defp relay(joins, owner, monitor) do
    receive do
      {^joins, change, _group, _pids} ->
        if change == :join, do: send(owner, {__MODULE__, :joined})
        relay(joins, owner, monitor)

      {:DOWN, ^monitor, :process, _owner, _reason} ->
        :ok
    end
  end

  @spec members(Flow.name(), role()) :: [pid()]
  def members(flow, role), do: :pg.get_members(__MODULE__, {flow, role})

  @doc "This node's first, and otherwise in random order, to spread the work."
  @spec nearest(Flow.name(), role()) :: [pid()]
  def nearest(flow, role),
    do: flow |> members(role) |> Enum.shuffle() |> Enum.sort_by(&(node(&1) != node()))

  @spec none(Flow.name(), role()) :: {:error, Error.t()}
  def none(flow, role) do
    takes = %{application: "", input: " that takes input", api: " that takes calls"}
    message = "Expected an instance of the flow #{inspect(flow)}#{takes[role]}, found none."
    {:error, Error.unavailable(message)}
  end
end
