defmodule Bench.Topics do
  @moduledoc "Running pipelines: `run` on both back ends, and a subscriber."

  alias Bench.{Peers, Report}

  @file_bytes 200_000_000
  @feed_bytes 20_000_000
  # The mock cluster keeps 5 MiB of a partition.
  @partitions 24
  @partition_bytes 4_000_000
  @node :loadnorm_bench_feed@localhost
  @pipeline "input = in\ndefinition = load_topic\n"

  def run_on_files(lines) do
    in_folder(lines, @file_bytes, fn folder, count ->
      clear = fn -> shell(folder, "rm -rf out data/p*") end

      jobs =
        for {name, arguments} <- [
              {"normalize, to a file", "normalize data/in.jsonl -o out"},
              {"normalize, discarded", "normalize data/in.jsonl -o /dev/null"},
              {"run --once", "run --once"}
            ],
            do: {name, {clear, fn -> shell(folder, ~s("$0" #{arguments})) end}}

      [{_, to_file}, {_, discarded}, {name, run}] = times = Report.race(jobs, count, 5)
      cell = "#{round(run)} (#{Report.percent(to_file, run)} / #{Report.percent(discarded, run)})"
      Report.plain(Enum.take(times, 2)) ++ [{name, cell}]
    end)
  end

  def subscriber(lines) do
    in_folder(lines, @feed_bytes, fn folder, count ->
      {:ok, server} = Loadnorm.Node.start_link(config: "#{folder}/config.ini", name: @node)

      peers =
        for {name, parse} <- Peers.available(),
            do: {name, fn -> ^count = decode_file("#{folder}/data/in.jsonl", parse) end}

      ours =
        for {name, opts} <- [
              {"subscribe", fn -> [] end},
              {"subscribe and ack", fn -> [group: "g#{System.unique_integer([:positive])}"] end}
            ],
            do: {name, fn -> ^count = consume(opts.()) end}

      times = Report.race(peers ++ ours, count, 7)
      GenServer.stop(server)
      Report.against_peers(times, length(peers))
    end)
  end

  # Faster than reading by lines.
  defp decode_file(path, parse) do
    {:ok, count} = File.open(path, [:raw, :binary], &decode_chunks(&1, parse, "", 0))
    count
  end

  defp decode_chunks(file, parse, rest, count) do
    case :file.read(file, 65_536) do
      {:ok, chunk} ->
        {rest, lines} = (rest <> chunk) |> :binary.split("\n", [:global]) |> List.pop_at(-1)
        decode_chunks(file, parse, rest, count + length(Enum.map(lines, parse)))

      :eof ->
        count
    end
  end

  defp consume(opts) do
    for batch <- Loadnorm.subscribe(@node, "p", [follow: false] ++ opts), reduce: 0 do
      count ->
        if opts[:group], do: :ok = Loadnorm.ack(batch)
        count + length(batch.messages)
    end
  end

  def run_on_kafka(lines) do
    size = IO.iodata_length(lines) + length(lines)
    lines = Enum.take(Stream.cycle(lines), div(@partition_bytes * length(lines), size))

    in_folder(lines, 0, fn folder, count ->
      mock = Port.open({:spawn_executable, "build/mock_kafka"}, [:binary, line: 4096])
      broker = next_line(mock)

      for topic <- ~w(in out) do
        Port.command(mock, "create #{topic} #{@partitions}\n")
        "ok" = next_line(mock)
      end

      for partition <- 0..(@partitions - 1),
          do: shell(folder, "kcat -b #{broker} -P -t in -p #{partition} < data/in.jsonl")

      jobs = [
        {"kcat -C | kcat -P", fn -> copy_with_kcat(folder, broker) end},
        {"run --once", {fn -> join_group(folder, broker) end, &finish(&1, count * @partitions)}}
      ]

      [{_, kcat} = peer, {name, run}] = Report.race(jobs, count * @partitions, 3)
      Port.close(mock)
      Report.plain([peer]) ++ [{name, "#{round(run)} (#{Report.percent(kcat, run)})"}]
    end)
  end

  # With its default queue, kcat would spend most of the time in librdkafka's pauses.
  defp copy_with_kcat(folder, broker) do
    tuning = "-X queued.min.messages=10000000 -X queued.max.messages.kbytes=1000000"
    consumer = "kcat -b #{broker} -C -e -q -t in -X fetch.wait.max.ms=10 #{tuning}"

    shell(
      folder,
      "#{consumer} | kcat -b #{broker} -P -t out -X queue.buffering.max.messages=10000000"
    )
  end

  # A new group waits three seconds for its members, which is left out of the time.
  defp join_group(folder, broker) do
    File.write!("#{folder}/config.ini", """
    [pipelines.p#{System.unique_integer([:positive])}]
    #{@pipeline}output = out
    [loadnorm.kafka]
    bootstrap.servers = #{broker}
    """)

    start_run(folder, "for this instance")
  end

  @doc "Starts `run --once`, and waits until it says `text`."
  def start_run(folder, text) do
    options = [:binary, :stderr_to_stdout, line: 4096, args: ~w(run --once), cd: folder]
    run = Port.open({:spawn_executable, Loadnorm.Program.path()}, options)
    await_line(run, text)
    run
  end

  defp finish(run, count), do: true = await_line(run, "normalized, ") =~ " #{count} normalized"

  def await_line(port, text) do
    line = next_line(port)
    if line =~ text, do: line, else: await_line(port, text)
  end

  defp next_line(port) do
    receive do
      {^port, {:data, {:eol, line}}} -> line
    after
      120_000 -> raise "a program has gone silent"
    end
  end

  @doc "Calls `measure` with a folder whose topic `in` has about `bytes` of the lines, and their count."
  def in_folder(lines, bytes, measure) do
    folder = Path.join(System.tmp_dir!(), "loadnorm-bench-#{System.pid()}")
    copy = IO.iodata_to_binary(Enum.map(lines, &[&1, ?\n]))
    copies = max(1, div(bytes, byte_size(copy)))
    File.mkdir_p!("#{folder}/data")
    File.write!("#{folder}/config.ini", "[pipelines.p]\n" <> @pipeline)
    File.write!("#{folder}/data/in.jsonl", List.duplicate(copy, copies), [:sync])

    try do
      measure.(folder, copies * length(lines))
    after
      File.rm_rf!(folder)
    end
  end

  @doc "In the line, `$0` is the program."
  def shell(folder, line) do
    options = [cd: folder, stderr_to_stdout: true]
    {_output, 0} = System.cmd("sh", ["-c", line, Loadnorm.Program.path()], options)
  end
end
