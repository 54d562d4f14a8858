defmodule Loadnorm.DiscretionTest do
  # A message's text stays text, and secrets appear in no output.
  use ExUnit.Case, async: true

  import Loadnorm.Test.{Samples, Topics}

  alias Loadnorm.Test.Program

  @moduletag :program
  @moduletag :tmp_dir

  @hostile ~S(\u001b[2J\u009b\r\nloadnorm: forged\"} 1 %s%n)
  @controls ~r/[\x00-\x09\x0B-\x1F\x7F]|\xC2[\x80-\x9F]|^loadnorm: forged/m

  defp hostile_messages do
    [
      ~s({"load_topic_message":"1","type":"#{@hostile}"}),
      deletion(1, ~s(,"#{@hostile}":1,"a\\"\\n":1)),
      "\e[2J"
    ]
  end

  test "in the reports of normalize, route and replay", %{tmp_dir: folder} do
    configure(folder, "router = r\n")
    append(folder, "in", hostile_messages())
    trigger = ~s({"valueType":"property","propertyName":"#{@hostile}","value":1})
    names = ~s("receiverTag":"#{@hostile}","uniqueId":"1")

    append(folder, "r.control", [
      ~s({"type":"create_trigger_group",#{names},"triggers":[#{trigger}]})
    ])

    loadnorm(folder, "run --once")

    for command <- ["normalize data/in.jsonl -o out", "route test data/in.jsonl", "replay p"] do
      %{out: out, err: err} = loadnorm(folder, command)
      assert out <> err =~ "[2J"
      refute out <> err =~ @controls
    end
  end

  test "in logs and in metric labels", %{tmp_dir: folder} do
    configure(folder)
    append(folder, "in", hostile_messages())
    %{err: log} = loadnorm(folder, "run --once")
    assert log =~ "[2J"
    refute log =~ @controls

    append(folder, "in", hostile_messages())
    http = Program.metrics_port(start(folder, ["run", "--metrics", "127.0.0.1:0"]))
    page = fn -> elem(Program.get(http, "/metrics"), 1) end
    Program.await(fn -> page.() =~ ~s(other_dropped_fields_total{pipeline="p"} 1) end)
    assert page.() =~ ~S(field="a\"\n"} 1)
    refute page.() =~ @controls
  end

  test "a password, however its line is mistyped", %{tmp_dir: folder} do
    for line <- [
          "sasl.password = hunter2",
          "sasl.pasword = hunter2",
          "sasl.password hunter2",
          "sasl.password hunter2==",
          "sasl.password:hunter2",
          ~s(sasl.password = "hunter2),
          ~s(sasl.password = "a" hunter2),
          "sasl.password = a${hunter2",
          "sasl.password = a\nsasl.password = hunter2",
          "sasl.password =\n  hunter2",
          "sasl.password =\n  hunter2=",
          ~s(sasl.jaas.config = PlainLoginModule required password="hunter2";),
          "[loadnorm.node]\ncookie = hunter2",
          "[pipelines.q]\nsasl.password = hunter2"
        ] do
      configure(folder, "[loadnorm.kafka]\nbootstrap.servers = 127.0.0.1:1\n#{line}\n")
      %{out: out, err: err} = loadnorm(folder, "check")
      assert out <> err != ""
      refute {line, out <> err =~ "hunter2"} == {line, true}
    end
  end

  test "a cookie, when it is refused", %{tmp_dir: folder} do
    configure(folder, "[loadnorm.node]\ncookie_file = cookie\n")
    write!(folder, "cookie", "hunter2\nhunter2\n")
    File.chmod!(Path.join(folder, "cookie"), 0o600)

    for start <- ["", "LOADNORM_COOKIE=hunter2#{String.duplicate("x", 600)} "] do
      line = "#{start}loadnorm node --supervised --name #{Program.unique_node()}"
      assert %{status: 2, err: err} = Program.shell(line, folder)
      assert err =~ "cookie" and not (err =~ "hunter2")
    end
  end
end
