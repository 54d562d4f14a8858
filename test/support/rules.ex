defmodule Loadnorm.Test.Rules do
  @moduledoc false
  # Control records for the router `r`, and messages to route.

  alias Loadnorm.Test.{Json, Topics}

  @doc "The pipeline `p` takes any object, and has the router."
  def configure_router(folder, more \\ ""),
    do: Topics.configure(folder, "json", "router = r\n" <> more)

  def trigger(type, name, test), do: Enum.into(test, %{valueType: type, propertyName: name})
  def property(name, value), do: trigger(:property, name, value: value)

  def group(id, triggers, more \\ []) do
    fields = %{type: :create_trigger_group, receiverTag: "t", uniqueId: id, triggers: triggers}
    Enum.into(more, fields)
  end

  def removal(id), do: %{type: :remove_trigger_group, receiverTag: "t", uniqueId: id}

  def message_config(action, timestamp, settings) do
    %{
      type: :message_config,
      serviceName: "p",
      topicName: "in",
      action: action,
      timestamp: timestamp,
      msgCfg: settings
    }
  end

  def subscription(id, xpaths, more \\ []),
    do: Enum.into(more, %{type: :subscribe, subscriptionId: id, xpaths: xpaths})

  @doc "An ONAP CM change notification, from `{operation, target}` pairs."
  def notification(edits) do
    edits = for {operation, target} <- edits, do: %{operation: operation, target: target}
    keys = ~w(data push-change-update datastore-changes ietf-yang-patch:yang-patch edit)
    keys |> List.foldr(edits, &%{&1 => &2}) |> Json.encode()
  end

  @doc "Maps as JSON, and text as it is."
  def lines(records), do: Enum.map(records, &if(is_map(&1), do: Json.encode(&1), else: &1))

  def control(folder, records), do: Topics.append(folder, "r.control", lines(records))

  @doc "Runs the messages, and returns the ids of the groups that fired for each."
  def route(folder, messages) do
    start = byte_size(Topics.bytes(folder, "r.passed"))
    numbered = Enum.with_index(lines(messages), &number/2)
    Topics.append(folder, "in", numbered)
    %{status: 0} = Topics.loadnorm(folder, "run --once")
    <<_::binary-size(start), added::binary>> = Topics.bytes(folder, "r.passed")

    ids =
      added
      |> Json.decode_lines()
      |> Enum.group_by(& &1["activityMsg"]["message"]["#"], & &1["uniqueId"])

    Enum.with_index(messages, fn _message, index -> Map.get(ids, index, []) end)
  end

  defp number("{}", index), do: ~s({"#":#{index}})
  defp number("{" <> rest, index), do: ~s({"#":#{index},#{rest})
end
