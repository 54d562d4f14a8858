# `make bench`, or `make bench BENCH="mixed my.jsonl"` for some shapes or your own valid messages.
# TABLES="run kafka" chooses some of the tables. Decoders on the code path (ERL_LIBS) and jaq on the
# PATH join in.

for file <- ~w(corpus peers report topics routing flow),
    do: Code.require_file("#{file}.exs", __DIR__)

defmodule Bench do
  alias Bench.{Corpus, Peers, Report, Routing, Topics}

  @node :loadnorm_bench@localhost
  @remote [port: {:port, __MODULE__}, node: {:node, @node}]
  @counts %{"edges" => 60_000, "mixed" => 40_000, "text" => 20_000, "wide" => 3_000}
  @single_calls 2_000
  @file_bytes 20_000_000

  def main(sources) do
    {:ok, _started} = Application.ensure_all_started(:loadnorm)
    children = [{Loadnorm.Port, name: __MODULE__}, {Loadnorm.Node, name: @node}]
    {:ok, supervisor} = Supervisor.start_link(children, strategy: :one_for_one)
    corpora = Enum.map(sources, &load/1)
    IO.puts("OTP #{System.otp_release()}, #{System.schedulers_online()} schedulers")

    chosen = String.split(System.get_env("TABLES", ""))

    for {name, title, measure} <- tables(), chosen == [] or name in chosen do
      corpora = corpora_for(name, corpora)
      Report.table(title, for({heading, lines} <- corpora, do: {heading, measure.(lines)}))
    end

    if chosen == [] or "routing" in chosen, do: Routing.draw(Corpus.lines("mixed", 400_000))
    Supervisor.stop(supervisor)
  end

  defp tables do
    against_peers = "then speed against jiffy / the fastest peer"

    [
      {"beam", "Nanoseconds a message, #{against_peers}", &on_the_beam/1},
      {"leverege", "Nanoseconds a message, #{against_peers}, which only decode", &leverege/1},
      {"encode", "Nanoseconds to encode a message, #{against_peers}", &encode/1},
      {"calls", "Microseconds for one call, then its time against an empty call",
       &single_calls/1},
      {"normalize", "Nanoseconds a message from a file, then speed against jq", &command_line/1},
      {"run", "Nanoseconds a message on file topics, then speed against the rows above",
       &Topics.run_on_files/1},
      {"kafka", "Nanoseconds a message on the mock cluster, then speed against kcat",
       &Topics.run_on_kafka/1},
      {"subscribe", "Nanoseconds a message from a file topic, #{against_peers}",
       &Topics.subscriber/1},
      {"flow", "Nanoseconds a message, then the cost against parse_many",
       &Bench.Flow.measure(batches(&1))}
    ]
  end

  defp corpora_for("leverege", _corpora), do: [headed("leverege", Corpus.leverege(30_000))]
  defp corpora_for("encode", corpora), do: corpora ++ corpora_for("leverege", corpora)
  defp corpora_for(_table, corpora), do: corpora

  defp load(source),
    do: headed(Path.basename(source, ".jsonl"), Corpus.lines(source, @counts[source]))

  defp headed(name, lines), do: {"#{name}, #{mean_size(lines)} B", off_heap(lines)}

  defp mean_size(lines), do: div(IO.iodata_length(lines), length(lines))

  # No contender's garbage collections then pay for holding the input.
  defp off_heap(term) do
    key = make_ref()
    :persistent_term.put(key, term)
    :persistent_term.get(key)
  end

  defp batches(lines),
    do: off_heap(Enum.chunk_every(lines, if(mean_size(lines) > 2000, do: 32, else: 256)))

  defp on_the_beam(lines) do
    batches = batches(lines)
    peers = for {name, parse} <- Peers.available(), do: {name, &Enum.map(&1, parse)}
    check_agreement(peers ++ batch_calls(), hd(batches))

    jobs =
      for {name, parse} <- peers ++ batch_calls(), do: {name, fn -> Enum.each(batches, parse) end}

    streams =
      for {name, via} <- [{:NIF, :nif} | @remote],
          do: {"#{name} stream", fn -> lines |> Loadnorm.stream(via: via) |> Stream.run() end}

    Report.against_peers(Report.race(jobs ++ streams, length(lines), 11), length(peers))
  end

  defp leverege(lines) do
    batches = off_heap(Enum.chunk_every(lines, 256))
    true = Enum.all?(Loadnorm.parse_many(lines, schema: "leverege"), &match?({:ok, _}, &1))
    peers = for {name, decode} <- Peers.decoders(), do: {name, &Enum.map(&1, decode)}

    ours =
      [{"NIF parse", &Enum.map(&1, fn raw -> Loadnorm.parse(raw, schema: "leverege") end)}] ++
        for {name, via} <- [{:NIF, :nif} | @remote],
            do: {"#{name} parse_many", &Loadnorm.parse_many(&1, schema: "leverege", via: via)}

    jobs = for {name, parse} <- peers ++ ours, do: {name, fn -> Enum.each(batches, parse) end}
    Report.against_peers(Report.race(jobs, length(lines), 11), length(peers))
  end

  # A peer gets the map ready-made, and checks nothing.
  defp encode(lines) do
    opts = if match?({:ok, _}, Loadnorm.parse(hd(lines))), do: [], else: [schema: "leverege"]
    messages = off_heap(Enum.map(lines, &Loadnorm.parse!(&1, opts)))
    maps = off_heap(Enum.map(messages, &Map.merge(&1.body, Map.take(&1, [:type, :timestamp]))))
    peers = for {name, encode} <- Peers.encoders(), do: {name, fn -> Enum.each(maps, encode) end}
    ours = {"encode", fn -> Enum.each(messages, &Loadnorm.encode!(&1, opts)) end}
    Report.against_peers(Report.race(peers ++ [ours], length(lines), 11), length(peers))
  end

  defp batch_calls do
    [
      {"NIF parse_many", &Loadnorm.parse_many/1},
      {"NIF parse", &Enum.map(&1, fn raw -> Loadnorm.parse(raw) end)},
      {"NIF parse_msg",
       &Enum.map(&1, fn raw -> {:ok, Loadnorm.parse_msg(%Loadnorm.Message{body: raw})} end)}
    ] ++
      for {name, via} <- @remote, do: {"#{name} parse_many", &Loadnorm.parse_many(&1, via: via)}
  end

  defp check_agreement(contenders, batch) do
    for {name, parse} <- contenders, parse.(batch) != Loadnorm.parse_many(batch) do
      raise "#{name} gives other results than the NIF, so their times cannot be compared"
    end
  end

  defp single_calls(lines) do
    lines = off_heap(Enum.take(lines, @single_calls))
    empty = {:parse_many, nil, []}

    empty_calls = [
      port: fn _raw -> GenServer.call(__MODULE__, {:request, :erlang.term_to_binary(empty)}) end,
      node: fn _raw -> GenServer.call({:loadnorm, @node}, empty) end
    ]

    for {name, via} <- @remote do
      calls = [empty: empty_calls[name], parse: &Loadnorm.parse!(&1, via: via)]
      jobs = for {kind, call} <- calls, do: {kind, fn -> Enum.each(lines, call) end}
      [empty: empty, parse: parse] = Report.race(jobs, length(lines), 7)
      {"#{name} parse", "#{Float.round(parse / 1000, 1)} (#{Report.ratio(parse, empty)})"}
    end
  end

  defp command_line(lines) do
    folder = Path.join(System.tmp_dir!(), "loadnorm-bench-#{System.pid()}")
    copies = max(1, div(@file_bytes, IO.iodata_length(lines)))
    File.mkdir_p!(folder)
    File.write!(Path.join(folder, "in"), List.duplicate(Enum.map(lines, &[&1, ?\n]), copies))

    peers =
      for program <- ~w(jq jaq), System.find_executable(program) do
        {version, 0} = System.cmd(program, ["--version"])
        {String.trim(version), [program, "-c", Peers.jq_filter()]}
      end

    ours =
      for format <- ~w(json etf),
          do: {"normalize, #{format}", [Loadnorm.Program.path(), "normalize", "--format", format]}

    jobs = for {name, command} <- peers ++ ours, do: {name, fn -> run(command, folder) end}
    [{_jq, jq} | _] = times = Report.race(jobs, copies * length(lines), 3)
    File.rm_rf!(folder)
    for {name, time} <- times, do: {name, "#{round(time)} (#{Report.ratio(jq, time)})"}
  end

  # The output is discarded, or the disk would be what is timed.
  defp run(command, folder) do
    script = ~S|exec "$@" in > /dev/null 2>&1|
    {"", 0} = System.cmd("sh", ["-c", script, "sh" | command], cd: folder)
  end
end

Bench.main(if System.argv() == [], do: Bench.Corpus.shapes(), else: System.argv())
