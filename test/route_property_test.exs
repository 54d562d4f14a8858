defmodule Loadnorm.RoutePropertyTest do
  # Holds the index equal to a matcher that tries every rule, as rules come, change and go.
  use ExUnit.Case, async: true

  import Loadnorm.Test.{Rules, Topics}

  @moduletag :program
  @moduletag :tmp_dir

  @keys ~w(a b c)
  @scalars [0, 1, 1.0, 2.5, "1", "", "x", "xy", "xyz", true, nil]
  @segments ["a", "ab", "c[@id='x/y']", "c[@id='x']"]

  setup %{tmp_dir: folder} do
    :rand.seed(:exsss, 5)
    configure_router(folder)
  end

  defp some(range, make), do: for(_ <- 1..Enum.random(range)//1, do: make.())

  defp random_trigger do
    keys = some(Enum.random([1..1, 1..3]), fn -> Enum.random(@keys) end)

    case :rand.uniform(6) do
      1 -> trigger(:property, keys, prefix: Enum.random(~w(x xy 1)))
      2 -> trigger(:property, keys, values: Enum.take_random(@scalars, 9))
      _ -> trigger(:property, keys, values: Enum.take_random(@scalars, Enum.random(1..4)))
    end
  end

  defp random_object(depth), do: Map.new(@keys, &{&1, random_value(depth - 1)})

  defp random_value(depth) do
    case :rand.uniform(if depth > 0, do: 4, else: 1) do
      1 -> Enum.random(@scalars)
      2 -> random_object(depth)
      _ -> some(0..4, fn -> random_value(Enum.random([0, depth, depth]) - Enum.random(0..1)) end)
    end
  end

  # Conditions are `{keys that are left, triggers}`, one for each property.
  defp hold?(conditions, list) when is_list(list), do: Enum.any?(list, &hold?(conditions, &1))

  defp hold?(conditions, value) do
    conditions
    |> Enum.group_by(&List.first(elem(&1, 0)), fn {keys, tests} -> {Enum.drop(keys, 1), tests} end)
    |> Enum.all?(fn
      {nil, [{[], triggers}]} -> Enum.any?(triggers, &satisfied?(&1, value))
      {key, deeper} -> is_map(value) and is_map_key(value, key) and hold?(deeper, value[key])
    end)
  end

  defp satisfied?(%{prefix: prefix}, v), do: is_binary(v) and String.starts_with?(v, prefix)
  defp satisfied?(%{values: values}, v), do: Enum.any?(values, &(&1 == v))

  defp change_groups(folder, groups) do
    changed =
      Map.new(Enum.take_random(1..300, 200), &{"#{&1}", some(1..5, fn -> random_trigger() end)})

    removed = Enum.take_random(Map.keys(groups), 100)
    control(folder, Enum.map(removed, &removal/1) ++ for({id, ts} <- changed, do: group(id, ts)))
    groups |> Map.drop(removed) |> Map.merge(changed)
  end

  test "trigger groups", %{tmp_dir: folder} do
    Enum.reduce(1..3, %{}, fn _round, groups ->
      groups = change_groups(folder, groups)
      messages = for _ <- 1..150, do: random_object(3)
      fired = route(folder, messages)
      assert length(List.flatten(fired)) > 1000

      for {message, ids} <- Enum.zip(messages, fired) do
        expected =
          for {id, ts} <- groups, hold?(Enum.group_by(ts, & &1.propertyName), message), do: id

        assert {message, Enum.sort(ids)} == {message, Enum.sort(expected)}
      end

      groups
    end)
  end

  defp random_path(range), do: some(range, fn -> Enum.random(@segments) end)
  defp spell(segments), do: Enum.random(["/", "/", ""]) <> Enum.join(segments, "/")

  defp concerns?({operation, target}, path) do
    List.starts_with?(target, path) or (operation != :merge and List.starts_with?(path, target))
  end

  test "path subscriptions", %{tmp_dir: folder} do
    subscriptions =
      for n <- 1..40, do: {n, "t#{rem(n, 20)}", some(1..2, fn -> random_path(2..4) end)}

    control(
      folder,
      for(
        {n, topic, paths} <- subscriptions,
        do: subscription("#{n}##{topic}", Enum.map(paths, &spell/1))
      )
    )

    events =
      for _ <- 1..300 do
        edits =
          some(0..3, fn -> {Enum.random([:merge, :delete, :replace]), random_path(1..4)} end)

        {edits, notification(for {operation, path} <- edits, do: {operation, spell(path)})}
      end

    append(folder, "in", Enum.map(events, &elem(&1, 1)))
    assert %{status: 0} = loadnorm(folder, "run --once")

    for {topic, paths} <- Enum.group_by(subscriptions, &elem(&1, 1), &elem(&1, 2)) do
      wanted? = fn edit -> Enum.any?(Enum.concat(paths), &concerns?(edit, &1)) end
      expected = for {edits, json} <- events, Enum.any?(edits, wanted?), do: json
      assert expected != []
      assert Enum.map(read(folder, topic), & &1["payload"]) == expected
    end
  end
end
