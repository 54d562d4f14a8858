defmodule Loadnorm.TriggerTest do
  # Trigger groups and message configs, on file topics.
  use ExUnit.Case, async: true

  import Loadnorm.Test.{Rules, Topics}

  alias Loadnorm.Test.{Json, Samples}

  @moduletag :program
  @moduletag :tmp_dir

  setup %{tmp_dir: folder} do
    configure_router(folder)
    %{folder: folder}
  end

  defp event_types(folder), do: for(event <- read(folder, "r.events"), do: event["type"])

  describe "a trigger group" do
    test "gives one record, with the message as it was received", %{folder: folder} do
      configure(folder, "router = r\ninput_format = envelope\nbig_delay_policy = discard\n")
      data = %{"notificationId" => "a_b", "n" => [1.5, nil]}
      triggers = [property("type", "delete_asset"), property("asset_id", "/a")]
      control(folder, [group("g", triggers, additionalData: data)])
      late = Samples.deletion(~s("1970-01-01T00:00:01Z"), ~s(,\n "extra": 1, "extra": 2))
      envelope = %{headers: ["h", "1", "h", "2", "e", nil], payload: late, ts: now()}
      append(folder, "in", [envelope(Samples.deletion(now(), ""), now()), Json.encode(envelope)])
      append(folder, "in", [envelope(~s({"type":"delete_asset","asset_id":"/a"}), now())])
      started = now()
      assert %{status: 1, err: err} = loadnorm(folder, "run --once")
      assert err =~ "2 routed"
      assert [_only] = read(folder, "p.normalized")

      assert [_first, record] = read(folder, "r.passed")
      assert record["time"] in started..now()

      assert Map.delete(record, "time") == %{
               "receiverTag" => "t",
               "uniqueId" => "g",
               "topicName" => "in",
               "origin" => %{
                 "topic" => "in",
                 "partition" => 0,
                 "offset" => byte_size(envelope(Samples.deletion(now()), now())) + 1
               },
               "additionalData" => data,
               "activityMsg" => %{
                 "messageAttributes" => %{"h" => "1", "e" => nil},
                 "message" => %{Json.decode(late) | "extra" => 1}
               }
             }
    end

    test "needs every property, and any one value of each", %{folder: folder} do
      control(folder, [
        group("all", [property("a", 1), property("b.c", "x")]),
        group("list", [trigger(:property, "a", values: [2, 3, nil])]),
        group("repeat", [property("a", 1), property("a", 3), property(["b.c"], true)])
      ])

      assert route(folder, [
               %{a: 1, b: %{c: "x"}},
               %{a: 1, b: %{c: "y"}},
               %{a: 3, "b.c": true},
               %{a: [1, 2, 3], "b.c": true},
               %{a: nil},
               %{a: %{}}
             ]) == [["all"], [], ["list", "repeat"], ["list", "repeat"], ["list"], []]
    end

    test "compares numbers by value and exactly, and text unescaped", %{folder: folder} do
      values = [one: 1, text: "1", big: 2 ** 64 + 1, odd: 2 ** 53 + 1, zero: 0, half: 0.5, z: "ž"]
      control(folder, for({id, value} <- values, do: group(id, [property("v", value)])))

      cases = [
        {~w(1 1.0 10e-1 0.1E1), ["one"]},
        {[~s("1"), ~S("\u0031")], ["text"]},
        {~w(18446744073709551617 18446744073709551617.0), ["big"]},
        {~w(9007199254740993), ["odd"]},
        {~w(-0 0.0 -0e5), ["zero"]},
        {~w(5e-1), ["half"]},
        {[~S("\u017e")], ["z"]},
        {~w(18446744073709551616 9007199254740992 -1 true "1.0"), []}
      ]

      {messages, ids} = Enum.unzip(for {vs, ids} <- cases, v <- vs, do: {~s({"v":#{v}}), ids})
      assert route(folder, messages) == ids
    end

    test "takes the first of repeated keys", %{folder: folder} do
      control(folder, [group("1", [property("v", 1)]), group("2", [property("v", 2)])])
      assert route(folder, [~s({"v":1,"v":2})]) == [["1"]]
    end

    test "matches prefixes of text", %{folder: folder} do
      control(
        folder,
        for(p <- ~w(/a/ /a/b 1), do: group(p, [trigger(:property, "v", prefix: p)]))
      )

      assert route(folder, for(v <- ["/a/bc", "/a/", "/a", "12", 12], do: %{v: v})) ==
               [["/a/", "/a/b"], ["/a/"], [], ["1"], []]
    end

    test "holds conditions under one array to the same element", %{folder: folder} do
      control(folder, [group("g", [property("data.path", "door"), property("data.value", 1)])])
      [door, lamp] = for path <- ~w(door lamp), do: &%{path: path, value: &1}

      assert route(folder, [
               %{data: [lamp.(0), door.(1)]},
               %{data: [lamp.(1), door.(0)]},
               %{data: door.([0, 1])}
             ]) == [["g"], [], ["g"]]
    end

    test "holds them so among many rules and many elements", %{folder: folder} do
      pairs = for p <- 1..30, v <- 1..30, do: {p, v}

      control(
        folder,
        for({p, v} <- pairs, do: group("#{p}-#{v}", [property("d.p", p), property("d.v", v)]))
      )

      elements = for p <- 1..30, do: %{p: p, v: [31 - p, 1]}
      wanted = for {p, v} <- pairs, v in [31 - p, 1], do: "#{p}-#{v}"
      assert route(folder, [%{d: elements}, %{d: [elements, []]}]) == [wanted, wanted]
    end

    test "sees headers, the service and the topic, from several pipelines", %{folder: folder} do
      configure_router(folder, """
      input_format = envelope
      [pipelines.q]
      input = other
      definition = json
      router = r
      service = billing
      """)

      control(folder, [
        group("header", [trigger(:attribute, "x.y", value: "1")]),
        group("p", [%{valueType: :serviceName, value: "p"}]),
        group("billing", [%{valueType: :serviceName, value: "billing"}], topic: "bills"),
        group("other", [%{valueType: :topicName, prefix: "oth"}], topic: "bills")
      ])

      append(folder, "in", lines(for v <- ~w(1 2), do: %{headers: ["x.y", v], payload: "{}"}))
      append(folder, "other", ["{}"])
      assert %{status: 0} = loadnorm(folder, "run --once")
      assert Enum.map(read(folder, "r.passed"), & &1["uniqueId"]) == ~w(header p p)
      assert Enum.map(read(folder, "bills"), & &1["uniqueId"]) == ~w(billing other)
    end

    test "is replaced and removed by its tag and its id", %{folder: folder} do
      named = &%{group(&2, [property("v", &3)]) | receiverTag: &1}
      control(folder, [named.("a_b", "c", 1), named.("a", "b_c", 1), named.("a", "b_c", 2)])
      assert route(folder, [%{v: 1}, %{v: 2}]) == [["c"], ["b_c"]]

      control(folder, List.duplicate(%{removal("c") | receiverTag: "a_b"}, 2))
      assert route(folder, [%{v: 1}, %{v: 2}]) == [[], ["b_c"]]

      assert event_types(folder) ==
               List.duplicate("trigger_group_created", 3) ++
                 ~w(trigger_group_removed control_failed)
    end

    test "that is wrong gets the reason, and leaves the old one in force", %{folder: folder} do
      mistakes = [
        {[trigger(:property, "v", [])], "triggers.0.value"},
        {[trigger(:property, "v", value: 1, values: [2])], "triggers.0.values"},
        {[trigger(:property, "v", values: [])], "triggers.0.values"},
        {[property("v", %{})], "triggers.0.value"},
        {[property("v", 2), property("", 2)], "triggers.1.propertyName"},
        {[property("a..b", 2)], "triggers.0.propertyName"},
        {[trigger(:header, "v", value: 2)], "triggers.0.valueType"},
        {[trigger(:attribute, "v", value: 2)], "triggers.0.value"},
        {[trigger(:property, "v", value: 2, prefx: "a")], "triggers.0.prefx"},
        {[], "triggers"},
        {for(n <- 0..64, do: property("v#{n}", 2)), "triggers"}
      ]

      control(folder, [group("g", [property("v", 1)])])
      control(folder, for({triggers, _} <- mistakes, do: group("g", triggers, additionalData: 7)))
      assert route(folder, [%{v: 1}, %{v: 2}]) == [["g"], []]
      [_created | failures] = read(folder, "r.events")
      assert Enum.map(failures, & &1["error"]["path"]) == Enum.map(mistakes, &elem(&1, 1))

      for failure <- failures do
        assert %{"type" => "create_trigger_failed", "uniqueId" => "g", "additionalData" => 7} =
                 failure
      end
    end
  end

  describe "a message config" do
    setup %{folder: folder} do
      control(folder, [
        group("v", [property("v", 1)]),
        group("nested", [property("o.k", 1), property("v", 1)]),
        group("service", [%{valueType: :serviceName, value: "p"}])
      ])

      %{fired: fn -> hd(route(folder, [%{v: 1, o: %{k: 1}}])) end}
    end

    defp on(properties), do: %{activitySwitchboard: true, properties: properties}

    test "says which properties start a match", %{folder: folder, fired: fired} do
      assert fired.() == ~w(v nested service)
      control(folder, [message_config(:add, 1, on(%{v: %{activityTrigger: false}}))])
      assert fired.() == ~w(service)
      nested = %{isObject: true, properties: %{k: %{activityTrigger: true}}}
      control(folder, [message_config(:update, 2, on(%{o: nested}))])
      assert fired.() == ~w(nested service)
      control(folder, [message_config(:update, 2, on(%{"o.k" => %{activityTrigger: true}}))])
      assert fired.() == ~w(nested service)

      control(folder, [
        message_config(:update, 2, on([%{propertyName: :v, activityTrigger: true}]))
      ])

      assert fired.() == ~w(v nested service)
    end

    test "says which attributes do", %{folder: folder} do
      configure_router(folder, "input_format = envelope\n")
      control(folder, for(h <- ~w(a b), do: group(h, [trigger(:attribute, h, value: "1")])))
      settings = %{activitySwitchboard: true, messageAttributes: %{b: %{activityTrigger: true}}}
      control(folder, [message_config(:add, 1, settings)])
      append(folder, "in", lines([%{headers: ~w(a 1 b 1), payload: "{}"}]))
      assert %{status: 0} = loadnorm(folder, "run --once")
      assert Enum.map(read(folder, "r.passed"), & &1["uniqueId"]) == ~w(service b)
    end

    test "switches off and on, and never goes back in time", %{folder: folder, fired: fired} do
      control(folder, [%{message_config(:add, 9, %{}) | topicName: "other"}])
      assert fired.() == ~w(v nested service)
      control(folder, [message_config(:add, 5, %{activitySwitchboard: false})])
      assert fired.() == []
      control(folder, [message_config(:update, 6, on(%{}))])
      assert fired.() == ~w(service)
      control(folder, [message_config(:delete, 8, nil), message_config(:add, 7, on(%{}))])
      assert fired.() == []

      assert Enum.drop(event_types(folder), 3) ==
               List.duplicate("message_config_updated", 4) ++ ["control_failed"]
    end

    test "that is wrong changes nothing", %{folder: folder, fired: fired} do
      control(folder, [
        message_config(:add, 1, nil),
        message_config(:drop, 1, %{}),
        message_config(:add, 1, %{activitySwitchbord: true}),
        Map.delete(message_config(:add, 1, %{}), :timestamp),
        message_config(:add, 1, on(%{v: %{activityTrigger: "true"}}))
      ])

      assert fired.() == ~w(v nested service)

      assert for(
               %{"type" => "control_failed"} = e <- read(folder, "r.events"),
               do: e["error"]["path"]
             ) ==
               ~w(msgCfg action msgCfg.activitySwitchbord timestamp msgCfg.properties.v.activityTrigger)
    end
  end
end
