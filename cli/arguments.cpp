// The one file that knows CLI11.
#include <fmt/core.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <cmath>
#include <sstream>

#include "hangfuzz/cli/cluster.hpp"
#include "hangfuzz/cli/help.hpp"
#include "hangfuzz/cli/options.hpp"
#include "hangfuzz/cli/syntax.hpp"
#include "hangfuzz/cli/target.hpp"
#include "hangfuzz/trace/errors.hpp"
#include "hangfuzz/trace/number.hpp"
#include "hangfuzz/trace/result.hpp"
#include "hangfuzz/trace/suggest.hpp"

namespace hangfuzz::cli {
namespace {

// CLI11's own conversion reads "-1" as a huge count and "010" as 8.
template <class Number, class Field>
CLI::Option* add_number(CLI::App& command, const std::string& name, Field& field, Number least, Number most,
                        const std::string& help) {
  const auto read = [&field, name, least, most](const std::string& text) {
    const auto value = parse_number<Number>(text);
    if (!value || !(*value >= least && *value <= most)) {
      throw BadInput{fmt::format("{} takes a {}number from {} to {}, not '{}'", name,
                                 std::is_integral_v<Number> ? "whole " : "", least, most, text)};
    }
    field = *value;
  };
  return command.add_option_function<std::string>(name, read, help)->type_name("N");
}

CLI::Option* add_count(CLI::App& command, const std::string& name, auto& field, const std::string& help) {
  return add_number<std::uint64_t>(command, name, field, 1, 1'000'000'000'000'000, help);
}

CLI::Option* add_seconds(CLI::App& command, const std::string& name, auto& field, const std::string& help) {
  return add_number<double>(command, name, field, 0.001, 1e9, help)->type_name("SECONDS");
}

// The heading in --help of the options that are added next.
void begin_group(CLI::App& command, const std::string& heading) { command.option_defaults()->group(heading); }

// They say how ranks meet, and where their output goes, so they change nothing here.
void add_other_torchrun_options(CLI::App& command) {
  const auto both_spellings = [](std::string name) {
    const std::string with_hyphens = "--" + name;
    std::ranges::replace(name, '-', '_');
    return with_hyphens.ends_with(name) ? with_hyphens : with_hyphens + ",--" + name;
  };
  for (const char* name : {"standalone", "no-python", "run-path", "virtual-local-rank", "use-env"})
    command.add_flag(both_spellings(name))->group("");
  std::istringstream with_values{
      "rdzv-backend rdzv-endpoint rdzv-id rdzv-conf max-restarts monitor-interval start-method role log-dir "
      "event-log-handler redirects tee log-line-prefix-template local-ranks-filter duplicate-stdout-filters "
      "duplicate-stderr-filters node-rank master-addr master-port local-addr logs-specs numa-binding "
      "signals-to-handle shutdown-timeout exit-barrier-timeout"};
  for (std::string name; with_values >> name;) command.add_option(both_spellings(name))->group("");
  for (const char* name : {"-r", "-t"}) command.add_option(name)->group("");
}

void add_job_options(CLI::App& command, Options& options, bool several_counts) {
  begin_group(command, "The job");
  const bool is_real = command.get_name() == "real";
  auto* ranks =
      command
          .add_option(
              "-n", options.ranks,
              fmt::format("Number of ranks{}\nDefault: the launch line's or C++ loop's own, else 2. Max {}",
                          several_counts ? ", or several to try, as in 2,3,8 or 2-8" : "",
                          is_real ? "256 a machine" : "1,048,576"))
          ->type_name("N");
  const auto read_per_node = [&options](const std::string& text) {
    const bool is_all_there_are = text == "auto" || text == "gpu" || text == "cpu";
    options.ranks_per_node = is_all_there_are ? "" : text;
  };
  command
      .add_option_function<std::string>("--nproc-per-node,--nproc_per_node", read_per_node,
                                        "Ranks on each node, as for torchrun; use it in place of -n\n"
                                        "torchrun's other options are accepted, and change nothing. PyTorch "
                                        "cannot number over 127 GPUs, so a "
                                        "larger simulated node is split into nodes of up to 8")
      ->type_name("N")
      ->excludes(ranks);
  add_number(command, "--nnodes", options.nodes, 1, 1 << 20,
             "Number of nodes that the ranks are spread over\nDefault: from the launch line, else 1")
      ->transform([](const std::string& range) { return range.substr(0, range.find(':')); });
  add_other_torchrun_options(command);
  command
      .add_option("--backend", options.backend,
                  is_real
                      ? "The backend to run on (default: a C++ loop's own, else nccl)"
                      : "The backend to simulate (default: a C++ loop's own, else nccl)\n"
                        "A script sees a simulated GPU for each rank under nccl, and none under gloo. Its "
                        "groups still use the backend that it names")
      ->type_name("nccl|gloo");
  command.add_option("--set", options.parameters, "Set a parameter of a C++ loop; may be repeated")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false)
      ->take_all();
  command
      .add_option("--local-disk", options.local_disks,
                  "Give each node of a script its own copy of this folder; may be repeated")
      ->type_name("FOLDER")
      ->allow_extra_args(false)
      ->take_all();
  add_seconds(command, "--step-time", options.step_time,
              "Simulated time that each backward pass of a script takes\n"
              "It counts on the clocks and against timeouts. Default: a second, on the clocks only, which a "
              "search varies");
}

void add_cutting_options(CLI::App& command, Options& options) {
  begin_group(command, command.get_name() == "run"
                           ? "Large or long scripts"
                           : "Large or long scripts (a search picks these by itself if it needs to)");
  add_count(
      command, "--steps", options.steps,
      "Stop a script after this many optimizer steps\n"
      "Without an optimizer, backward passes count. The evaluation or save after the last step still runs");
  add_count(
      command, "--short-epochs", options.short_epochs,
      "Keep about this many batches of each epoch\n"
      "For a DataLoader, your IterableDataset, or your generator that reads a file or repacks its input. "
      "len(loader) agrees, and the last batch is the epoch's own");
  add_count(command, "--short-loops", options.short_loops,
            "Keep this many iterations of each long loop that runs the model\n"
            "For your loops over a range: the first ones, the last, and up to four that a test such as "
            "i == 100 picks out");
  add_count(command, "--short-batches", options.short_batches,
            "Load only this many samples of each batch, and repeat them\nFor samples of 64 KiB or more");
  command.add_flag("--shrink-model", options.shrink_model,
                   "Build Transformers models small; keep only shapes of other large tensors");
  add_count(command, "--shape-only", options.shape_only,
            "Keep only the shapes of tensors this large, and not their values")
      ->type_name("ELEMENTS");
  command.add_flag("--whole", options.whole, "Never shrink or cut the job to fit the time or the memory");
}

void add_cases_option(CLI::App& command, Options& options) {
  command
      .add_option("--cases", options.cases,
                  "Where findings are saved for replay (default: .hangfuzz/cases)\n"
                  "A search first runs the cases that it finds there")
      ->type_name("FOLDER");
}

void add_simulation_options(CLI::App& command, Options& options) {
  begin_group(command, command.get_option_no_throw("--runs") != nullptr ? "The search" : "The simulation");
  add_number<std::uint64_t>(command, "--seed", options.seed, 0, UINT64_MAX,
                            "Seed of the search (default: 1)");
  add_cases_option(command, options);

  begin_group(command, "When to give up on a run");
  add_seconds(command, "--patience", options.patience,
              "Max real time between a script's distributed calls (default: 600)");
  add_seconds(command, "--stall-limit", options.stall_seconds,
              "Max CPU time between a C++ loop's distributed calls (default: 10)");
  add_count(command, "--max-calls", options.max_calls,
            "Max distributed calls in a run\nDefault: 250 million, and 10,000 more for each rank");

  begin_group(command, "Your files and the network");
  command.add_flag("--no-sandbox", options.no_sandbox,
                   "Let the job change your files\n"
                   "By default its writes are thrown away. Needed only where the sandbox cannot start");
  command.add_flag("--allow-network", options.allow_network,
                   "Let a script connect to other machines (default: blocked)");
}

void add_search_options(CLI::App& command, Options& options) {
  begin_group(command, "The search");
  add_seconds(
      command, "--time", options.seconds,
      "How long to search\n"
      "Default: 60 s or 1,000 runs, whichever ends first; 90 s if the job had to be cut to fit. A C++ "
      "loop may set its own");
  add_count(command, "--runs", options.runs,
            "How many runs to make; the findings then depend only on --seed");
  for (CLI::Option* list :
       {command.add_option("--vary", options.vary, "Vary only these kinds (default: all but nfs)"),
        command.add_option("--no-vary", options.no_vary, "Do not vary these kinds")}) {
    list->type_name("KIND,...")->delimiter(',')->allow_extra_args(false)->take_all();
  }
  add_number(command, "--jobs", options.jobs, 1, 1024,
             "Number of worker processes (max 1,024)\n"
             "Default: what the cores and memory allow, or 1 with --no-sandbox or --allow-network");
  add_number(command, "--exhaustive", options.exhaustive, 0, 64,
             "Try every combination of up to K injected faults (max 64)\n"
             "The result is inconclusive if the time or the runs end first")
      ->type_name("K");
  command.add_flag("--no-rejoin", options.no_rejoin,
                   "Run the script to its end every time\n"
                   "By default a run ends early once it is back in step with a run that has nothing varied");
  command
      .add_option("--shard", options.shard,
                  "Run only part I of a search that is split into N; `merge` joins the parts\n"
                  "I is 0 to N-1, or 1 to N, where N means 0. 0/1 is the whole search. Default: from Slurm, "
                  "mpirun or torchrun")
      ->type_name("I/N");
  command.add_flag("--resume", options.resume, "Go on from where the same search was interrupted, if it was");
}

void add_output_options(CLI::App& command, Options& options) {
  const std::string& name = command.get_name();
  begin_group(command, "The report");
  if (name == "fuzz" || name == "suite" || name == "report" || name == "merge") {
    command.add_flag("--coverage", options.coverage,
                     "Show tables of what the search varied, and of the lines that never ran");
  }
  command.add_flag("--frames", options.frames, "Show the library frames beneath each of your lines");
  command.add_flag("--strict", options.strict, "Exit with status 1 if there is a warning");

  begin_group(command, "Other formats");
  reports::Outputs& outputs = options.outputs;
  command.add_option("--html", outputs.html, "Also write a web page with each rank's timeline")
      ->type_name("FILE");
  command.add_option("--json", outputs.json, "Also write the result as JSON, which `report` can show again")
      ->type_name("FILE");
  command.add_option("--junit", outputs.junit, "Also write JUnit XML")->type_name("FILE");
  command.add_option("--sarif", outputs.sarif, "Also write SARIF 2.1.0")->type_name("FILE");
  command.add_flag("--github", outputs.github, "Also print annotations for GitHub Actions");
  command.add_option("--perfetto", outputs.perfetto, "Also write a trace that Perfetto opens")
      ->type_name("FILE");
  if (name != "report") {
    command
        .add_option("--dumps", outputs.dumps,
                    "Also write the run, or the first finding's, as Flight Recorder dumps")
        ->type_name("FOLDER");
  }
}

struct Operands {
  const char* name = nullptr;
  const char* help = "";
};

constexpr Operands target_operands{
    "TARGET",
    "What to run: `script.py ARGS...`, `-m module ARGS...`, a whole launch line, `file.py::function`, or a "
    "C++ loop's name\n"
    "Put options first: all that follows a script or a program is passed to it. A loop's name wins over a "
    "program's, unless `--` comes first"};

CLI::App& add_command(CLI::App& app, Options& options, const std::string& name, const std::string& about,
                      Operands operands, const std::string& examples) {
  CLI::App& command = *app.add_subcommand(name, about);
  command.set_help_flag("-h,--help", "Show this help")->group("Help");
  command.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  command.allow_extras();
  command.footer(examples);
  if (operands.name != nullptr)
    command.add_option(operands.name, options.operands, operands.help)->type_name("")->take_all();
  return command;
}

void add_real_ranks(CLI::App& app, CLI::App& replay, Options& options) {
  CLI::App& real = add_command(
      app, options, "real", "Run the job for real, with a watchdog that explains a hang", target_operands,
      "  hangfuzz real -n 4 --backend gloo --timeout 10 rank0-eval-ddp\n"
      "  torchrun --nproc-per-node 8 --no-python hangfuzz real rank0-eval-ddp-fixed");
  add_job_options(real, options, false);
  begin_group(real, "Real ranks");
  begin_group(replay, "With --real");
  CLI::Option* on_real_ranks = replay.add_flag("--real", options.real,
                                               "Replay on real ranks, with the same faults injected\nThere "
                                               "is no sandbox: the job can change your files");
  replay.add_option("--backend", options.backend, "The backend to run on (default: the case's)")
      ->type_name("nccl|gloo")
      ->needs(on_real_ranks);
  for (CLI::App* command : {&real, &replay}) {
    for (CLI::Option* option :
         {add_seconds(
              *command, "--timeout", options.timeout,
              fmt::format("How long a distributed call may wait\nDefault: {}600 under NCCL, 1800 under Gloo. "
                          "It also caps a group's own timeout",
                          command == &replay ? "30 for a script; for a C++ loop, " : "")),
          add_number(*command, "--time-scale", options.time_scale, 1e-6, 1e3,
                     "Make a C++ loop's elapse() sleep N real seconds for each of its own"),
          command->add_flag("--share-gpus", options.share_gpus,
                            "Let several ranks use one GPU\n"
                            "For checks only: the data goes through sockets. A script that starts its own "
                            "ranks must pick a GPU that exists")}) {
      if (command == &replay) option->needs(on_real_ranks);
    }
  }
  add_output_options(real, options);
}

void add_commands(CLI::App& app, Options& options) {
  add_command(app, options, "list", "List the C++ loops that are built into this program", {},
              "  hangfuzz list");

  CLI::App& run = add_command(
      app, options, "run", "Simulate one run, with nothing varied, and show what it prints", target_operands,
      "  hangfuzz run --nproc-per-node 8 train.py --lr 0.1\n  hangfuzz run -n 8 rank0-eval-ddp");
  add_job_options(run, options, false);

  CLI::App& fuzz = add_command(app, options, "fuzz",
                               "Search for a run that hangs, and name the line to change", target_operands,
                               "  hangfuzz fuzz -n 2 train.py --lr 0.1\n"
                               "  hangfuzz fuzz -n 2-4 --time 300 --jobs 8 train.py\n"
                               "  hangfuzz fuzz accelerate launch --config_file fsdp.yaml train.py\n"
                               "  hangfuzz fuzz amp-skipped-step");
  add_job_options(fuzz, options, true);
  add_search_options(fuzz, options);

  CLI::App& suite = add_command(app, options, "suite",
                                "Search each script in pyproject.toml; fail on an unexpected verdict",
                                {"NAME",
                                 "Scripts or C++ loops; may be repeated\nDefault: the scripts that "
                                 "pyproject.toml lists, or every loop if "
                                 "it has no [tool.hangfuzz]"},
                                "  hangfuzz suite\n  hangfuzz suite --runs 10000 dataloader-reload-fixed");
  add_job_options(suite, options, true);
  add_search_options(suite, options);

  CLI::App& replay = add_command(app, options, "replay", "Run a saved finding again",
                                 {"CASE", "The file that a report's `replay:` line names"},
                                 "  hangfuzz replay .hangfuzz/cases/3fa9c2d1.json");
  replay.add_flag("--pdb", options.pdb,
                  "Open Python's debugger in the rank that causes the bug\n"
                  "It stops at the test that splits the ranks, or else at the call or the error");

  add_real_ranks(app, replay, options);

  for (CLI::App* command : {&run, &fuzz, &suite}) add_cutting_options(*command, options);
  for (CLI::App* command : {&run, &fuzz, &suite, &replay}) {
    add_output_options(*command, options);
    add_simulation_options(*command, options);
  }

  CLI::App& diagnose = add_command(
      app, options, "diagnose", "Explain a job that has already hung, from its Flight Recorder dumps",
      {"PATH", "Dumps, folders of them, or a record that `real` wrote; may be repeated"},
      "  hangfuzz diagnose dumps/\n  hangfuzz diagnose --html hang.html node*/comm_lib_trace_rank_*");
  begin_group(diagnose, "The dumps");
  diagnose.add_flag("--ignore-clocks", options.ignore_clocks,
                    "Treat the dumps as one job's, even if their times do not overlap");
  add_output_options(diagnose, options);
  add_output_options(
      add_command(app, options, "report", "Show a result that --json saved, in any format",
                  {"RESULT", "A file that --json wrote"}, "  hangfuzz report result.json --html result.html"),
      options);

  CLI::App& merge =
      add_command(app, options, "merge", "Join the results of a search that was split into shards",
                  {"RESULT", "The files that --json wrote, one for each shard"},
                  "  hangfuzz merge result.*.json --html result.html");
  add_output_options(merge, options);
  begin_group(merge, "The search");
  add_cases_option(merge, options);

  add_command(app, options, "doctor", "Say what is installed, and what that allows", {}, "  hangfuzz doctor");
  add_command(app, options, "completion", "Print a shell's completion script", {"SHELL", "bash, zsh or fish"},
              "  source <(hangfuzz completion bash)    # in ~/.bashrc\n"
              "  source <(hangfuzz completion zsh)     # in ~/.zshrc, after compinit\n"
              "  hangfuzz completion fish | source     # in ~/.config/fish/config.fish");
}

CommandSyntax syntax_of(const CLI::App& command) {
  CommandSyntax syntax{
      .name = command.get_name(), .about = command.get_description(), .examples = command.get_footer()};
  for (const CLI::Option* option : command.get_options()) {
    if (option->get_positional()) {
      syntax.operand = option->get_name();
      syntax.about_operand = option->get_description();
      continue;
    }
    if (option->get_group().empty()) continue;
    OptionSyntax described{.value = option->get_items_expected_min() > 0 ? option->get_type_name() : "",
                           .about = option->get_description(),
                           .heading = option->get_group()};
    for (const std::string& name : option->get_snames()) described.names.push_back("-" + name);
    for (const std::string& name : option->get_lnames()) described.names.push_back("--" + name);
    syntax.options.push_back(std::move(described));
  }
  return syntax;
}

// As with torchrun, all that follows a script belongs to the script. Returns where that begins.
std::size_t find_script(const CLI::App& command, const std::vector<std::string>& words) {
  if (command.get_option_no_throw("TARGET") == nullptr) return words.size();
  for (std::size_t at = 1; at < words.size(); ++at) {
    const std::string& word = words[at];
    if (word == "-m" || word == "--module") return at;
    if (word == "--")
      return at + 1 < words.size() && is_python_target(words[at + 1], true) ? at : words.size();
    if (!word.starts_with('-')) return is_loop(word) && !script::is_script(word) ? words.size() : at;
    const CLI::Option* option = command.get_option_no_throw(word);
    if (option != nullptr && option->get_items_expected_min() > 0) ++at;
  }
  return words.size();
}

[[noreturn]] void refuse_word(const CLI::App& command, const std::string& word) {
  std::vector<std::string> known;
  for (const CLI::Option* option : command.get_options()) {
    for (const std::string& name : option->get_lnames()) known.push_back("--" + name);
  }
  throw BadInput{fmt::format("'{}' does not take '{}'{}", command.get_name(), word,
                             did_you_mean(word.substr(0, word.find('=')), known))};
}

const CLI::App& find_command(const CLI::App& app, const std::string& name) {
  std::vector<std::string> known;
  for (const CLI::App* command : app.get_subcommands({})) {
    if (command->get_name() == name) return *command;
    known.push_back(command->get_name());
  }
  const std::string suggestion = did_you_mean(name, known);
  throw BadInput{
      fmt::format("there is no command '{}'{}", name, suggestion.empty() ? "; see --help" : suggestion)};
}

}  // namespace

std::vector<CommandSyntax> describe_commands() {
  Options unused;
  CLI::App app;
  add_commands(app, unused);
  std::vector<CommandSyntax> commands;
  for (const CLI::App* command : app.get_subcommands({})) commands.push_back(syntax_of(*command));
  return commands;
}

std::optional<Options> parse_arguments(int argc, const char* const* argv) {
  Options options{.program = argc > 0 ? argv[0] : "hangfuzz"};
  CLI::App app{"", options.program};
  app.set_version_flag("--version", fmt::format("hangfuzz {}", program_version()));
  app.formatter_fn([&](const CLI::App* shown, const std::string& /*name*/, CLI::AppFormatMode /*mode*/) {
    return shown == &app ? program_help(options.program, describe_commands())
                         : command_help(options.program, syntax_of(*shown));
  });
  app.require_subcommand(1);
  add_commands(app, options);

  std::vector<std::string> words{argv + std::min(argc, 1), argv + argc};
  options.words = words;
  if (words.empty()) throw BadInput{"a command is needed\n\n" + app.help()};
  const std::size_t script =
      words[0].starts_with('-') ? words.size() : find_script(find_command(app, words[0]), words);
  std::vector<std::string> script_words{words.begin() + static_cast<std::ptrdiff_t>(script), words.end()};
  options.after_dashes = !script_words.empty() && script_words.front() == "--";
  if (options.after_dashes) script_words.erase(script_words.begin());
  if (!script_words.empty() && script_words.front() == "--module") script_words.front() = "-m";
  words.resize(script);
  std::ranges::reverse(words);
  try {
    app.parse(words);
  } catch (const CLI::Success& answer) {
    app.exit(answer);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    throw BadInput{fmt::format("{}; see --help", error.what())};
  }

  const CLI::App& command = *app.get_subcommands().front();
  if (const auto extras = command.remaining(); !extras.empty()) refuse_word(command, extras.front());
  options.command = command.get_name();
  options.operands.insert(options.operands.end(), script_words.begin(), script_words.end());
  reports::check_paths(options.outputs);
  take_shard_from_launcher(options);
  return options;
}

}  // namespace hangfuzz::cli
