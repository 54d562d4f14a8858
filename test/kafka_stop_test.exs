defmodule Loadnorm.KafkaStopTest do
  # A stop does not wait for a broker that is away.
  use ExUnit.Case, async: true

  import Loadnorm.Test.{Samples, Topics}

  alias Loadnorm.Test.{Kafka, Program}

  @moduletag :program
  @moduletag :tmp_dir

  test "SIGTERM ends a run whose broker stays away", %{tmp_dir: folder} do
    kafka = Kafka.start(folder)
    Kafka.produce(kafka, Enum.map(1..10, &deletion/1))
    # Each try fails, so the results are in hand when the broker goes.
    Kafka.fail(kafka, :produce, List.duplicate(:not_enough_replicas, 200))
    {port, _os_pid} = run = start(folder, ["run"])
    Program.await_line(port, "waiting for Kafka to take the records")
    Kafka.command(kafka, "down")
    assert Program.stop(run) == 2
    Program.await_line(port, "p has stopped: gave up waiting")

    {port, _os_pid} = run = start(folder, ["run"])
    Program.await_line(port, "Connection refused")
    assert Program.stop(run) == 0
    Kafka.command(kafka, "up")
    assert loadnorm(folder, "position show").out =~ ~r/no position|position 0,/
  end

  test "SIGTERM does not wait out the session for a commit", %{tmp_dir: folder} do
    kafka = Kafka.start(folder)

    File.write!(
      "#{folder}/config.ini",
      String.replace(File.read!("#{folder}/config.ini"), "3000", "45000")
    )

    Kafka.produce(kafka, Enum.map(1..10, &deletion/1))
    Kafka.fail(kafka, :offset_commit, List.duplicate(:not_coordinator, 500))
    {port, _os_pid} = run = start(folder, ["run"])
    Program.await_line(port, "waiting for Kafka to store the position")
    Kafka.command(kafka, "down")
    assert Program.stop(run) in [0, 2]
  end
end
