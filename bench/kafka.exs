defmodule Bench.Kafka do
  @moduledoc "`run` on librdkafka's mock cluster."

  import Bench.Programs, only: [await_line: 2, in_folder: 3, shell: 2, start_run: 2]

  alias Bench.Report

  # The mock cluster keeps 5 MiB of a partition.
  @partitions 24
  @partition_bytes 4_000_000

  def run(lines) do
    size = IO.iodata_length(lines) + length(lines)
    lines = Enum.take(Stream.cycle(lines), div(@partition_bytes * length(lines), size))

    in_folder(lines, 0, fn folder, count ->
      mock = Port.open({:spawn_executable, "build/mock_kafka"}, [:binary, line: 4096])
      broker = await_line(mock, "")

      for topic <- ~w(in out) do
        Port.command(mock, "create #{topic} #{@partitions}\n")
        "ok" = await_line(mock, "")
      end

      for partition <- 0..(@partitions - 1),
          do: shell(folder, "kcat -b #{broker} -P -t in -p #{partition} < data/in.jsonl")

      kcat = {"kcat to kcat", fn -> copy_with_kcat(folder, broker) end}
      run = {"run", {fn -> join_group(folder, broker) end, &finish(&1, count * @partitions)}}
      cells = Report.contest([kcat], [run], count * @partitions, 3)
      Port.close(mock)
      cells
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
    input = in
    definition = load_topic
    output = out
    [loadnorm.kafka]
    bootstrap.servers = #{broker}
    """)

    start_run(folder, "for this instance")
  end

  defp finish(run, count), do: true = await_line(run, "normalized, ") =~ " #{count} normalized"
end
