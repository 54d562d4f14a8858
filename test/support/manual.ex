defmodule Loadnorm.Test.Manual do
  @moduledoc false
  # Runs the examples of one page of the manual, in order, in the working folder.
  #
  # Shell, Elixir and Erlang are run, and a transcript must print what it shows. JSON, configs and
  # schemas are checked. A comment on the line before a block says more:
  #
  #     <!-- skip: WHY -->
  #     <!-- given: ELIXIR -->   sets the scene
  #     <!-- until: ELIXIR -->   the block never ends, and is left once this holds
  #     <!-- file: NAME -->      saves the block

  import ExUnit.Assertions

  alias Loadnorm.Test.{Json, Program}

  @block ~r/((?:^<!-- [^\n]* -->\n)*)^```(\w*)\n(.*?)^```$/ms

  def blocks(page), do: Regex.scan(@block, File.read!(page), capture: :all_but_first)

  def run(page) do
    Enum.reduce(blocks(page), [], fn [comments, language, code], binding ->
      notes =
        for [_, key, value] <- Regex.scan(~r/<!-- (\w+): (.*) -->/, comments), do: {key, value}

      binding = Enum.reduce(for({"given", given} <- notes, do: given), binding, &evaluate/2)
      for {"file", name} <- notes, do: File.write!(name, code)

      case Map.new(notes) do
        %{"skip" => _why} -> binding
        %{"until" => condition} -> run_until(code, condition, binding)
        _others -> run(language, code, binding)
      end
    end)
  end

  defp evaluate(code, binding), do: elem(Code.eval_string(code, binding), 1)

  defp run_until(code, condition, binding) do
    task = Task.async(fn -> evaluate(code, binding) end)
    Program.await(fn -> elem(Code.eval_string(condition, binding), 0) end)
    Task.shutdown(task)
    binding
  end

  defp run("elixir", code, binding), do: evaluate(code, binding)

  defp run(language, code, binding) do
    check(language, code)
    binding
  end

  defp check("sh", code), do: shell(code)
  defp check("ini", code), do: shell("KAFKA_PASSWORD=x loadnorm check -c #{save("ini", code)}")
  defp check("yaml", code), do: shell("loadnorm schema show #{save("yaml", code)}")

  defp check("json", code) do
    json = String.replace(code, "{…}", "{}")

    case Json.decode(json) do
      %{"type" => type} when type in ~w(create_trigger_group message_config subscribe) ->
        shell("loadnorm route add -c config/config.ini #{save("json", json)}")

      other ->
        assert is_map(other)
    end
  end

  defp check("erlang", code) do
    {:ok, tokens, _end} = :erl_scan.string(String.to_charlist(code))
    {:ok, expressions} = :erl_parse.parse_exprs(tokens)
    {:value, _value, _bindings} = :erl_eval.exprs(expressions, [])
  end

  defp check("", "$ " <> _ = transcript) do
    {commands, shown} =
      transcript |> String.split("\n", trim: true) |> Enum.split_with(&(&1 =~ ~r/^\$ /))

    printed = shell(Enum.map_join(commands, "\n", &String.trim_leading(&1, "$ ")))
    for line <- shown, do: assert(printed =~ line)
  end

  # A diagram, a grammar or a change.
  defp check(language, _code), do: assert(language in ["", "diff"])

  defp save(extension, code), do: tap("example.#{extension}", &File.write!(&1, code))

  # Status 1 only says that some message was rejected.
  defp shell(code) do
    result =
      Program.shell(
        ~s|bash -s <<'END'\ntrap '[ $? = 1 ] \|\| exit 2' ERR\n#{code}\nEND|,
        File.cwd!()
      )

    assert result.status in [0, 1], "#{code}\n#{result.err}"
    result.out <> result.err
  end
end
