defmodule Loadnorm.SchemaTest do
  # The built-in schemas and a user's own, through every interface.
  use ExUnit.Case

  import Loadnorm.Test.{Routes, Samples}

  alias Loadnorm.{Error, Schema}
  alias Loadnorm.Test.{Cases, Program, Topics}

  @moduletag :program
  @moduletag :tmp_dir

  doctest Schema

  setup_all do
    start_routes()
  end

  defp outcome({:ok, message}), do: {message.type, message.timestamp, message.body}
  defp outcome({:error, error}), do: {error.code, error.path}

  for schema <- [:leverege, :orders] do
    test "each #{schema} case gives its result", context do
      {raws, expected} = Enum.unzip(Cases.unquote(schema)())
      results = everywhere(raws, context, "#{unquote(schema)}")

      for {raw, result, expected} <- Enum.zip([raws, results, expected]),
          do: assert({raw, outcome(result)} === {raw, expected})
    end
  end

  test "the cases have all twelve types" do
    types = Schema.load!("priv/schemas/leverege.yaml").types
    passing = for {_raw, {type, _timestamp, _body}} <- Cases.leverege(), uniq: true, do: type
    assert length(types) == 12 and Enum.sort(passing) == Enum.sort(types)
  end

  test "json takes any object", context do
    raws = [~s({ "type": 1, "b": [{"c": null}], "type": 2 }), "{}", "[]"]

    assert Enum.map(everywhere(raws, context, "json"), &outcome/1) == [
             {:message, nil, %{"type" => 1, "b" => [%{"c" => nil}]}},
             {:message, nil, %{}},
             {:not_an_object, nil}
           ]
  end

  test "type: serves a message that has none", context do
    raws = [~s({"recipients":"+1","message":"m"}), ~s({"type":"cancelTimerMsg","id":"t"})]
    results = on_the_beam(raws, context, schema: "leverege", type: :smsMsg)
    assert Enum.map(messages(results), & &1.type) == [:smsMsg, :cancelTimerMsg]
    assert on_the_beam(raws, context, pipeline: "leverege", type: "smsMsg") == results

    write!(context.tmp_dir, "in", Enum.join(raws, "\n"))
    command = "loadnorm normalize in --schema leverege --type smsMsg --format etf"
    assert Program.terms(Program.shell(command, context.tmp_dir).out) == messages(results)

    assert [{:error, %Error{code: :unknown_type} = error}, _] =
             on_the_beam(raws, context, schema: "leverege", type: :smsMesg)

    assert error.message =~ ~s(nearest: "smsMsg")
  end

  test "a loaded schema is for the NIF, and follows a config's size limit", context do
    schema = Schema.load!("test/fixtures/orders.yaml")
    {raws, _expected} = Enum.unzip(Cases.orders())

    assert Loadnorm.parse_many(raws, schema: schema) ==
             on_the_beam(raws, context, pipeline: "orders")

    large = ~s({"v":"1","kind":"defaults","at":1,"x":"#{String.duplicate("x", 300_000)}"})
    assert {:ok, %{body: %{due: 2000}}} = Loadnorm.parse(large, schema: schema)
    [nif, port, _node] = context.routes
    assert {:error, %Error{code: :too_large}} = Loadnorm.parse(large, [schema: schema] ++ nif)

    assert_raise ArgumentError, ~r/only through the NIF/, fn ->
      Loadnorm.parse("{}", [schema: schema] ++ port)
    end

    path = write!(context.tmp_dir, "bad.yaml", "messages:\n  - types: [a]\n    feilds: {}\n")
    assert {:error, %Schema.Error{message: message}} = Schema.load(path)
    assert message == ~s[#{path}:3: unknown key "feilds" (nearest: "fields")]
  end

  test "without a time there is the receive time, or nil, which no policy touches", %{
    tmp_dir: folder
  } do
    config =
      "[pipelines.p]\ninput = in\ndefinition = leverege\ninput_format = envelope\nbig_delay_policy = adjust\n"

    write!(folder, "config.ini", config)
    cancel = &~s({"type":"cancelTimerMsg","id":"t"#{&1}})
    lines = [{~s(,"time":9), "null"}, {"", "null"}, {"", 20}, {~s(,"time":-9999999), "null"}]
    Topics.append(folder, "in", for({time, ts} <- lines, do: Topics.envelope(cancel.(time), ts)))
    assert %{status: 0} = Topics.loadnorm(folder, "run --once")
    assert Topics.timestamps(folder) == [9, nil, 20, 20]

    {node, _os_pid} = Topics.start_node(folder)
    assert Topics.timestamps_in(Loadnorm.subscribe(node, "p", follow: false)) == [9, nil, 20, 20]
  end

  test "defaults may add as much as a message may have", %{tmp_dir: folder} do
    default = String.duplicate("x", 1000)
    item = "{type: object, optional: {d: {type: string, default: #{default}}}}"
    yaml = "messages: [{types: [t], fields: {a: {type: array, items: #{item}}}}]"
    opts = [schema: Schema.load!(write!(folder, "s.yaml", yaml))]

    raws =
      for count <- [1, 100, 17_000],
          do:
            Loadnorm.encode!(%{type: :message, body: %{a: List.duplicate(%{}, count)}},
              schema: "json"
            )

    assert [{:ok, _one}, {:ok, many}, {:error, %Error{code: :too_large}}] =
             Loadnorm.parse_many(raws, opts)

    assert many.body.a == List.duplicate(%{d: default}, 100)

    assert Loadnorm.encode(%{many | body: %{a: List.duplicate(%{}, 100)}}, opts) ==
             {:ok, Enum.at(raws, 1)}
  end

  test "fields left out at any depth are counted", %{tmp_dir: folder} do
    write!(folder, "in", elem(hd(Cases.orders()), 0))
    command = "loadnorm normalize in --schema '#{Path.expand("test/fixtures/orders.yaml")}'"
    assert Program.shell(command, folder).err =~ ~s[fields left out: "x" (2)]
  end

  test "schema lists the built-in ones, and shows fields at every depth", %{tmp_dir: folder} do
    assert Program.shell("loadnorm schema list", folder).out =~ ~r/^leverege +12 types$/m
    assert %{status: 0, out: table} = Program.shell("loadnorm schema show leverege", folder)
    assert table =~ ~r/^  data\[\]\.path +required  a string .* with only a-zA-Z0-9_\/$/m
    assert table =~ ~r/^  timer\(solar\)\.fromSunrise +optional  a boolean, by default true$/m
    assert table =~ ~r/^  timer\(once\) +needs +exactly one of "delay" and "when"$/m
    assert %{status: 2, err: err} = Program.shell("loadnorm schema show leverage", folder)
    assert err =~ ~s(nearest: "leverege")
  end
end
