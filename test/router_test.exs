defmodule Loadnorm.RouterTest do
  # A router on file topics: its control topic, path subscriptions, safety and `loadnorm route`.
  use ExUnit.Case, async: true

  import Loadnorm.Test.{Rules, Topics}

  alias Loadnorm.Test.{Json, Program, Samples}

  @moduletag :program
  @moduletag :tmp_dir

  setup %{tmp_dir: folder} do
    configure_router(folder)
    %{folder: folder}
  end

  defp reader(name, input, more \\ ""),
    do: "[pipelines.#{name}]\ninput = #{input}\ndefinition = json\n#{more}"

  describe "the control topic" do
    test "is followed, and a restart keeps its rules and answers none again", %{folder: folder} do
      run = start(folder, ["run"])
      control(folder, [group("g", [property("v", 1)]), "{", ~s({"type":"subscrbe"})])
      await_lines(folder, "r.events", 3)
      append(folder, "in", [~s({"v":1})])
      await_lines(folder, "r.passed", 1)
      assert Program.stop(run) == 0
      assert route(folder, [%{v: 1}]) == [["g"]]

      assert [
               %{"type" => "trigger_group_created", "origin" => %{"offset" => 0}},
               %{"type" => "control_failed", "error" => %{"code" => "invalid_json"}},
               %{"type" => "control_failed", "error" => %{"code" => "unknown_type"}}
             ] = read(folder, "r.events")

      assert %{status: 0} = loadnorm(folder, "position reset r --control")
      assert route(folder, []) == []
      assert length(read(folder, "r.events")) == 6
    end

    test "is answered by one of two processes, and then by the other", %{folder: folder} do
      configure_router(folder, reader("q", "other", "router = r\n"))
      first = start(folder, ["run", "p"])
      control(folder, [group("1", [property("v", 1)])])
      await_lines(folder, "r.events", 1)
      second = start(folder, ["run", "q"])
      append(folder, "other", [~s({"v":1})])
      await_lines(folder, "r.passed", 1)
      control(folder, [group("2", [property("v", 2)])])
      await_lines(folder, "r.events", 2)
      assert Program.stop(first) == 0
      control(folder, [removal("1")])
      await_lines(folder, "r.events", 3)
      assert Program.stop(second) == 0
      assert Enum.map(read(folder, "r.events"), & &1["uniqueId"]) == ~w(1 2 1)
    end

    test "is in force for the very next message", %{folder: folder} do
      start(folder, ["run"])

      for n <- 1..20 do
        control(folder, [group("g", [property("v", n)])])
        append(folder, "in", lines([%{v: n - 1}, %{v: n}]))
        await_lines(folder, "p.normalized", 2 * n)
        await_lines(folder, "r.passed", n)
      end

      assert for(r <- read(folder, "r.passed"), do: r["activityMsg"]["message"]["v"]) ==
               Enum.to_list(1..20)
    end

    test "stops the pipelines when it is replaced", %{folder: folder} do
      control(folder, [group("g", [property("v", 1)])])
      {port, _os_pid} = start(folder, ["run"])
      await_lines(folder, "r.events", 1)
      File.write!(path(folder, "r.control"), "")
      Program.await_line(port, "its router r has stopped")
      assert Program.await_exit(port) == 2
    end

    test "takes rules from Elixir, which subscribes to its matches", %{folder: folder} do
      configure_router(folder, reader("mine", "matches"))
      {node, _os_pid} = start_node(folder)
      rule = Json.encode(group("g", [property("v", 1)], topic: "matches"))
      assert :ok = Loadnorm.publish(node, "r.control", [rule])
      assert {:error, _error} = Loadnorm.publish(node, "r.events", ["{}"])
      assert :ok = Loadnorm.publish(node, "in", [~s({"v":1}), ~s({"v":2})])

      assert length(messages(Loadnorm.subscribe(node, "p", follow: false))) == 2
      assert bytes(folder, "matches") == ""
      assert %{status: 0} = loadnorm(folder, "run --once")

      assert [%{body: %{"activityMsg" => %{"message" => %{"v" => 1}}}}] =
               messages(Loadnorm.subscribe(node, "mine", follow: false))
    end
  end

  describe "a path subscription" do
    test "matches on segment boundaries, and above for what removes", %{folder: folder} do
      xpath = "/net/cell[@id='a/b']/power"
      control(folder, [subscription("s#out", [xpath])])

      matching = [
        create: xpath,
        merge: "net/cell[@id='a/b']/power/max",
        delete: "/net/cell[@id='a/b']",
        remove: "/net/",
        replace: "/"
      ]

      others = [
        create: "/net/cell[@id='a/b']",
        merge: xpath <> "ful",
        delete: "/net/cell[@id='a",
        delete: "/net/cell",
        delete: "/ne"
      ]

      append(folder, "in", for(edit <- others ++ matching, do: notification([edit])) ++ ["{}"])
      assert %{status: 0, err: err} = loadnorm(folder, "run --once")
      assert err =~ "5 routed" and err =~ "6 matched no rule"

      assert Enum.map(read(folder, "out"), & &1["payload"]) ==
               for(edit <- matching, do: notification([edit]))
    end

    test "goes by cm handle, as an envelope, until it is unsubscribed", %{folder: folder} do
      configure_router(folder, "input_format = envelope\n")
      control(folder, [subscription("a#b#out", ["a"], cmHandles: ~w(h1 h2))])
      event = " #{notification(create: "/a")}\n"

      envelopes =
        lines(for key <- ["h2", "h3", nil], do: %{key: key, headers: ~w(k v), payload: event})

      append(folder, "in", envelopes)
      assert %{status: 0} = loadnorm(folder, "run --once")

      control(folder, [%{type: :unsubscribe, subscriptionId: "a#b#out"}])
      append(folder, "in", envelopes)
      assert %{status: 0} = loadnorm(folder, "run --once")
      assert [%{"key" => "h2", "headers" => ~w(k v), "payload" => ^event}] = read(folder, "out")
      assert Enum.map(read(folder, "r.events"), & &1["type"]) == ~w(subscribed unsubscribed)
    end

    test "that is more than names and predicates is refused", %{folder: folder} do
      xpaths =
        ~w(//a /a/*/b /a/*[@b='c'] /a[@b='c] /a|/b /a/..) ++ [" /a", String.duplicate("/a", 33)]

      control(folder, for(xpath <- xpaths, do: subscription("s#out", [xpath])))
      assert route(folder, []) == []

      assert Enum.map(read(folder, "r.events"), & &1["error"]["path"]) ==
               List.duplicate("xpaths.0", 8)
    end
  end

  describe "a destination" do
    test "cannot lead back, be one of the config's, or leave the folder", %{folder: folder} do
      configure_router(folder, """
      #{reader("before", "source", "output = in\n")}
      #{reader("later", "onward", "router = s\n")}
      """)

      refused = ~w(in source p.normalized later.errors p.jitter r.control s.events ../x ..)
      control(folder, for(t <- refused ++ ["onward"], do: group(t, [property("v", 1)], topic: t)))
      append(folder, "s.control", lines([subscription("s#in", ["/a"])]))
      append(folder, "source", [~s({"v":1})])
      append(folder, "onward", [])
      assert %{status: 0} = loadnorm(folder, "run --once")

      assert for(
               %{"error" => %{"path" => "topic"}} = e <- read(folder, "r.events"),
               do: e["uniqueId"]
             ) == refused

      assert [%{"type" => "subscribe_failed"}] = read(folder, "s.events")
    end

    test "is judged once, whatever the config becomes", %{folder: folder} do
      to = &group(&1, [property("v", 1)], topic: &2)
      control(folder, [to.("moved", "old"), to.("moved", "new"), to.("refused", "p.normalized")])
      assert route(folder, []) == []

      configure_router(folder, "output = new\n")
      append(folder, "in", [~s({"v":1})])
      assert %{status: 0, err: err} = loadnorm(folder, "run --once")
      assert err =~ "the rule t/moved matches nothing" and err =~ "1 matched no rule"
      assert %{out: "", err: "loadnorm: the rule t/moved" <> _} = loadnorm(folder, "route list")
      assert %{status: 0} = loadnorm(folder, "route remove t/moved")
    end

    test "that a pipeline reads exists at once, and keeps others' lines", %{folder: folder} do
      configure_router(folder, reader("q", "out"))
      control(folder, [group("g", [property("v", 1)], topic: "out")])
      assert route(folder, [%{v: 2}]) == [[]]

      append_bytes(folder, "out", ~s({"half":))
      append(folder, "in", [~s({"v":1})])
      assert %{status: 0} = loadnorm(folder, "run --once")
      append(folder, "out", ["1}"])
      assert %{status: 0} = loadnorm(folder, "run --once")

      assert [%{"body" => %{"uniqueId" => "g"}}, %{"body" => %{"half" => 1}}] =
               read(folder, "q.normalized")
    end

    test "that refuses gives dead letters, which replay sends again", %{folder: folder} do
      control(folder, for(t <- ~w(bad good), do: group(t, [property("v", 1)], topic: t)))
      File.ln_s!("bad.jsonl", path(folder, "bad"))
      append(folder, "in", [~s({"v":1})])
      assert %{status: 1, err: err} = loadnorm(folder, "run --once")
      assert err =~ "Expected the topic bad to take the record"
      assert [%{"uniqueId" => "good"}] = read(folder, "good")
      assert [%{"stage" => "deliver", "destination" => "bad"}] = read(folder, "p.errors")

      File.rm!(path(folder, "bad"))
      assert loadnorm(folder, "replay p").err =~ "1 sent again, 0 still dead"
      assert [%{"uniqueId" => "bad"}] = read(folder, "bad")
    end

    test "may be one of hundreds, with few descriptors", %{folder: folder} do
      control(folder, for(n <- 1..300, do: group("#{n}", [property("v", 1)], topic: "t#{n}")))
      append(folder, "in", [~s({"v":1})])
      assert %{status: 0} = Program.shell("ulimit -n 200; loadnorm run --once", folder)
      assert Enum.all?(1..300, &match?([_], read(folder, "t#{&1}")))
    end

    test "gets every record across a crash, and no torn one", %{folder: folder} do
      control(folder, [group("g", [property("v", 1)])])
      assert route(folder, [%{v: 1}]) == [["g"]]
      position = Path.join(folder, "data/positions/p/run")
      {stored, passed} = {File.read!(position), bytes(folder, "r.passed")}
      append(folder, "in", lines(for n <- 1..3, do: %{v: 1, "#": n}))
      assert %{status: 0} = loadnorm(folder, "run --once")

      File.write!(position, stored)
      File.write!(path(folder, "r.passed"), [passed, ~s({"receiverTag":"t","uni)])
      assert %{status: 0} = loadnorm(folder, "run --once")

      assert for(r <- read(folder, "r.passed"), do: r["activityMsg"]["message"]["#"]) == [
               0,
               1,
               2,
               3
             ]

      assert length(read(folder, "p.normalized")) == 4
    end
  end

  describe "loadnorm route" do
    test "adds all records or none, lists and removes", %{folder: folder} do
      rules = [group("a/b", [property("v", 1)]), subscription("s#out", ["/a"])]
      pretty = rules |> lines() |> Enum.map(&String.replace(&1, "{", "{\r\n ", global: false))
      Samples.write!(folder, "rules.json", ["\uFEFF[", Enum.join(pretty, ",\r\n"), "]"])
      Samples.write!(folder, "bad.jsonl", Enum.join(lines([hd(rules), group("x", [])]), "\n"))

      assert %{status: 2, err: err} = loadnorm(folder, "route add bad.jsonl")
      assert err =~ "bad.jsonl:2: " and bytes(folder, "r.control") == ""
      assert %{status: 0} = loadnorm(folder, "route add rules.json")
      assert %{status: 0} = loadnorm(folder, "route add < rules.json")
      listed = fn -> Json.decode_lines(loadnorm(folder, "route list").out) end
      assert listed.() == Enum.map(lines(rules), &Json.decode/1)

      assert %{status: 0} = loadnorm(folder, "route remove t/a/b")
      assert %{status: 2} = loadnorm(folder, "route remove t a/b")
      assert %{status: 0} = loadnorm(folder, "route remove 's#out'")
      assert listed.() == []
    end

    test "test names the rules that match, and the condition that failed", %{folder: folder} do
      control(folder, [
        group("g", [property("d.k", "x"), trigger(:property, "d.v", values: [1, 2])]),
        group("h", [property("d.v", 3)])
      ])

      messages = [%{d: %{k: "x", v: 1}}, %{d: %{k: "x", v: 3}}, %{d: [%{k: "x"}, %{v: 2}]}, "[]"]
      Samples.write!(folder, "m", Enum.join(lines(messages), "\n"))

      assert %{status: 0, out: out} = loadnorm(folder, "route test m --rule t/g")

      assert out == """
             m:1: t/g matches, for r.passed
             m:2: t/h matches, for r.passed
             m:2: t/g does not match: expected property d.v to be 1 or 2
             m:3: t/g does not match: each condition holds, but not on the same element of an array
             m:4: not routed by p: Expected a JSON object, found an array.
             """

      assert loadnorm(folder, "route test m").out =~ "m:3: no rule matches"
      assert %{status: 2} = loadnorm(folder, "route test m --rule t/x")
      assert bytes(folder, "r.passed") == ""
    end
  end
end
