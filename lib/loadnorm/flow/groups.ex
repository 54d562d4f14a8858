defmodule Loadnorm.Flow.Groups do
  @moduledoc false
  # The `:pg` groups through which the processes of a flow find one another.

  alias Loadnorm.{Error, Flow}

  @typedoc """
  Who is in a group:

    * `:application`, `:input`, `:api` - the application's instances, and those with that mode
    * `{:timeout, ms}` - those with that timeout, which a caller must know without asking them
    * `:module` - the modules' instances that wait for the application or are ready
    * `{:requiring, module}` - those of them that take input and are not optional
    * `{:required, module}` - the `Loadnorm.Flow.Required` servers that remember the module
  """
  @type role ::
          :application
          | :input
          | :api
          | :module
          | {:timeout, pos_integer()}
          | {:requiring | :required, Flow.name()}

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

  @doc """
  The caller gets `{#{inspect(__MODULE__)}, :joined, {flow, role}, pids}` for the group's members, and
  for each that it gains.
  """
  @spec announce_joins(Flow.name(), role()) :: pid()
  def announce_joins(flow, role) do
    start_relay(fn ->
      {joins, members} = :pg.monitor(__MODULE__, {flow, role})
      {joins, %{{flow, role} => members}}
    end)
  end

  @doc "Like `announce_joins/2`, for every group."
  @spec announce_all_joins() :: pid()
  def announce_all_joins, do: start_relay(fn -> :pg.monitor_scope(__MODULE__) end)

  # OTP 25's `:pg` crashes at the end of a process that is both a monitor and a member.
  defp start_relay(subscribe) do
    owner = self()

    spawn(fn ->
      {joins, groups} = subscribe.()
      for {group, [_ | _] = pids} <- groups, do: send(owner, {__MODULE__, :joined, group, pids})
      relay(joins, owner, Process.monitor(owner))
    end)
  end

  defp relay(joins, owner, monitor) do
    receive do
      {^joins, change, group, pids} ->
        if change == :join and pids != [], do: send(owner, {__MODULE__, :joined, group, pids})
        relay(joins, owner, monitor)

      {:DOWN, ^monitor, :process, _owner, _reason} ->
        :ok
    end
  end

  @spec members(Flow.name(), role()) :: [pid()]
  def members(flow, role), do: :pg.get_members(__MODULE__, {flow, role})

  @doc "Each `value` for which the group `{tag, value}` has members, with those."
  @spec tagged(Flow.name(), :timeout | :requiring | :required) :: [{term(), [pid()]}]
  def tagged(flow, tag) do
    for {^flow, {^tag, value} = role} <- :pg.which_groups(__MODULE__),
        [_ | _] = pids <- [members(flow, role)],
        do: {value, pids}
  end

  @doc "This node's first, and otherwise in random order, to spread the work."
  @spec nearest(Flow.name(), role()) :: [pid()]
  def nearest(flow, role),
    do: flow |> members(role) |> Enum.shuffle() |> Enum.sort_by(&(node(&1) != node()))

  @spec none(Flow.name(), :application | :input | :api) :: {:error, Error.t()}
  def none(flow, role) do
    takes = %{application: "", input: " that takes input", api: " that takes calls"}
    message = "Expected an instance of the flow #{inspect(flow)}#{takes[role]}, found none."
    {:error, Error.unavailable(message)}
  end
end
