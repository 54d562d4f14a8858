defmodule Loadnorm.Flow.Required do
  @moduledoc false
  # Remembers the modules that have registered and are not optional, when their processes are gone.
  #
  # Each node has one of these servers. It joins the group `{:required, module}` of a flow as soon as
  # any other node's has, so a module is remembered for as long as one node of the cluster lives.

  use GenServer

  alias Loadnorm.Flow
  alias Loadnorm.Flow.{Groups, Request}

  @forget_ms 5_000

  @spec start_link(term()) :: GenServer.on_start()
  def start_link(_opts), do: GenServer.start_link(__MODULE__, nil, name: __MODULE__)

  @spec names(Flow.name()) :: [Flow.name()]
  def names(flow), do: for({module, _servers} <- Groups.tagged(flow, :required), do: module)

  @spec remember(Flow.name(), Flow.name()) :: :ok
  def remember(flow, module), do: GenServer.call(__MODULE__, {:remember, flow, module}, :infinity)

  @doc "Returns the nodes that did not answer, and so may still remember it."
  @spec forget(Flow.name(), Flow.name()) :: [node()]
  def forget(flow, module) do
    for server <- Groups.members(flow, {:required, module}),
        Request.call(server, {:forget, flow, module}, @forget_ms) != {:ok, :ok},
        do: node(server)
  end

  @impl true
  def init(nil), do: {:ok, Groups.announce_all_joins()}

  @impl true
  def handle_call({:remember, flow, module}, _from, relay),
    do: {:reply, join(flow, module), relay}

  @impl true
  def handle_info({Groups, :joined, {flow, {:required, module}}, pids}, relay) do
    if pids != [self()], do: join(flow, module)
    {:noreply, relay}
  end

  def handle_info({Request, id, {:forget, flow, module}}, relay) do
    Request.reply(id, Groups.leave(flow, {:required, module}))
    {:noreply, relay}
  end

  def handle_info(_other, relay), do: {:noreply, relay}

  defp join(flow, module) do
    if self() in Groups.members(flow, {:required, module}),
      do: :ok,
      else: Groups.join(flow, {:required, module})
  end
end
