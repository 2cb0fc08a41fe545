// The one file that knows CLI11.
#include <fmt/core.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <cmath>
#include <sstream>

#include "hangfuzz/cli/cluster.hpp"
#include "hangfuzz/cli/options.hpp"
#include "hangfuzz/cli/syntax.hpp"
#include "hangfuzz/cli/target.hpp"
#include "hangfuzz/trace/choice.hpp"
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
  const char* forms = several_counts ? "Rank counts: 4, 2,3,8 or 2-8" : "Ranks";
  auto* ranks =
      command.add_option("-n", options.ranks, fmt::format("{} (default: the loop's own, else 2)", forms))
          ->type_name("N");
  const auto read_per_node = [&options](const std::string& text) {
    const bool is_all_there_are = text == "auto" || text == "gpu" || text == "cpu";
    options.ranks_per_node = is_all_there_are ? "" : text;
  };
  command
      .add_option_function<std::string>("--nproc-per-node,--nproc_per_node", read_per_node,
                                        "Ranks on each node, as for torchrun")
      ->type_name("N")
      ->excludes(ranks);
  add_number(command, "--nnodes", options.nodes, 1, 1 << 20, "Nodes that the ranks are spread over")
      ->transform([](const std::string& range) { return range.substr(0, range.find(':')); });
  add_other_torchrun_options(command);
  command.add_option("--backend", options.backend, "Whose rules apply (default: the loop's own, else nccl)")
      ->type_name("nccl|gloo");
  command.add_option("--set", options.parameters, "A parameter of a C++ loop")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false)
      ->take_all();
  command.add_option("--local-disk", options.local_disks, "A folder of which each node has its own copy")
      ->type_name("FOLDER")
      ->allow_extra_args(false)
      ->take_all();
  add_seconds(command, "--step-time", options.step_time,
              "How long a script's training step takes (default: varied)");
}

void add_cutting_options(CLI::App& command, Options& options) {
  begin_group(command, "Large or long scripts");
  add_count(command, "--steps", options.steps, "Stop a script after this many training steps");
  add_count(command, "--short-epochs", options.short_epochs, "Keep about this many batches of each epoch");
  add_count(command, "--short-loops", options.short_loops,
            "Keep this many turns of each long loop that runs the model");
  add_count(command, "--short-batches", options.short_batches,
            "Load this many of each batch's large samples, and repeat them");
  command.add_flag("--whole", options.whole, "Neither shrink nor cut a job that does not fit the budget");
  command.add_flag("--shrink-model", options.shrink_model,
                   "Build Transformers models small, and keep only the shapes of other large tensors");
  add_count(command, "--shape-only", options.shape_only, "Keep only the shapes of tensors this large")
      ->type_name("ELEMENTS");
}

void add_cases_option(CLI::App& command, Options& options) {
  command.add_option("--cases", options.cases, "Where cases are saved (default: .hangfuzz/cases)")
      ->type_name("FOLDER");
}

void add_simulation_options(CLI::App& command, Options& options) {
  begin_group(command, "The simulation");
  add_number<std::uint64_t>(command, "--seed", options.seed, 0, UINT64_MAX,
                            "Seed of the search (default: 1)");
  add_cases_option(command, options);
  add_count(command, "--max-calls", options.max_calls,
            "A run with more calls never ends (default: 250 million)");
  add_seconds(command, "--stall-limit", options.stall_seconds,
              "CPU time that a C++ rank may use between calls (default: 10)");
  add_seconds(command, "--patience", options.patience,
              "Time that a script's rank may take between calls (default: 600)");
  command.add_flag("--no-sandbox", options.no_sandbox, "Let the job change your files");
  command.add_flag("--allow-network", options.allow_network, "Let a script connect to other machines");
}

void add_search_options(CLI::App& command, Options& options) {
  begin_group(command, "The search");
  std::string kinds;
  for (const VariationKind& kind : variation_kinds())
    kinds += fmt::format("\n  {:9} {}", kind.name, kind.meaning);
  add_count(command, "--runs", options.runs, "Budget in runs; the findings then depend on the seed alone");
  add_seconds(command, "--time", options.seconds, "Budget in time");
  add_number(command, "--exhaustive", options.exhaustive, 0, 64, "Try every combination of at most K faults")
      ->type_name("K");
  add_number(command, "--jobs", options.jobs, 1, 1024,
             "Worker processes (default: what the cores and memory allow)");
  command.add_flag("--no-rejoin", options.no_rejoin,
                   "Run a script to its end, even once it does again what the plain run did");
  command
      .add_option("--shard", options.shard,
                  "Run one part of the campaign (default: from Slurm, mpirun or torchrun)")
      ->type_name("I/N");
  command.add_flag("--resume", options.resume, "Go on from where this campaign was interrupted, if it was");
  for (CLI::Option* list : {command.add_option("--vary", options.vary, "Vary only these kinds:" + kinds),
                            command.add_option("--no-vary", options.no_vary, "Leave these kinds alone")}) {
    list->type_name("KIND,...")->delimiter(',')->allow_extra_args(false)->take_all();
  }
}

void add_output_options(CLI::App& command, Options& options) {
  begin_group(command, "Output");
  reports::Outputs& outputs = options.outputs;
  command.add_option("--json", outputs.json, "Also write the result as JSON")->type_name("FILE");
  command.add_option("--html", outputs.html, "Also write a page with the timeline")->type_name("FILE");
  command.add_option("--junit", outputs.junit, "Also write JUnit XML")->type_name("FILE");
  command.add_option("--sarif", outputs.sarif, "Also write SARIF 2.1.0")->type_name("FILE");
  command.add_option("--perfetto", outputs.perfetto, "Also write a trace that Perfetto opens")
      ->type_name("FILE");
  if (command.get_name() != "report") {
    command.add_option("--dumps", outputs.dumps, "Also write the run as Flight Recorder dumps")
        ->type_name("FOLDER");
  }
  command.add_flag("--github", outputs.github, "Also print annotations for GitHub Actions");
  command.add_flag("--strict", options.strict, "Exit with status 1 if there is a warning");
  command.add_flag("--frames", options.frames, "Show the library frames beneath each of your lines");
}

struct Operands {
  const char* name = nullptr;
  const char* help = "";
};

constexpr Operands target_operands{
    "TARGET", "A loop's name, `script.py ARGS...`, `-m module ARGS...` or a launch line; options come first"};

CLI::App& add_command(CLI::App& app, Options& options, const std::string& name, const std::string& about,
                      Operands operands, const std::string& examples) {
  CLI::App& command = *app.add_subcommand(name, about);
  command.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  command.allow_extras();
  command.footer("Examples:\n" + examples);
  if (operands.name != nullptr)
    command.add_option(operands.name, options.operands, operands.help)->type_name("")->take_all();
  return command;
}

void add_real_ranks(CLI::App& app, CLI::App& replay, Options& options) {
  CLI::App& real =
      add_command(app, options, "real", "Run on real ranks, with a watchdog", target_operands,
                  "  hangfuzz real -n 4 --backend gloo --timeout 10 rank0-eval-ddp\n"
                  "  torchrun --nproc-per-node 8 --no-python hangfuzz real rank0-eval-ddp-fixed");
  add_job_options(real, options, false);
  for (CLI::App* command : {&real, &replay}) begin_group(*command, "Real ranks");
  CLI::Option* on_real_ranks = replay.add_flag("--real", options.real, "Inject its choices on real ranks");
  replay.add_option("--backend", options.backend, "In place of the case's")
      ->type_name("nccl|gloo")
      ->needs(on_real_ranks);
  for (CLI::App* command : {&real, &replay}) {
    for (CLI::Option* option :
         {add_seconds(*command, "--timeout", options.timeout,
                      "How long a call may wait (default: 600 under NCCL, 1800 under Gloo)"),
          add_number(*command, "--time-scale", options.time_scale, 1e-6, 1e3,
                     "Make elapse() sleep, with each of the loop's seconds lasting N real ones"),
          command->add_flag("--share-gpus", options.share_gpus, "Let several ranks use one GPU")}) {
      if (command == &replay) option->needs(on_real_ranks);
    }
  }
  add_output_options(real, options);
}

void add_commands(CLI::App& app, Options& options) {
  add_command(app, options, "list", "List the registered loops", {}, "  hangfuzz list");

  CLI::App& run =
      add_command(app, options, "run", "Simulate one run, with nothing varied", target_operands,
                  "  hangfuzz run -n 8 rank0-eval-ddp\n  hangfuzz run --nproc-per-node 8 train.py --lr 0.1");
  add_job_options(run, options, false);

  CLI::App& fuzz =
      add_command(app, options, "fuzz", "Search for a run in which the ranks disagree", target_operands,
                  "  hangfuzz fuzz amp-skipped-step\n  hangfuzz fuzz -n 2-4 --time 300 --jobs 8 train.py\n"
                  "  hangfuzz fuzz accelerate launch --config_file fsdp.yaml train.py");
  add_job_options(fuzz, options, true);
  add_search_options(fuzz, options);

  CLI::App& suite = add_command(
      app, options, "suite", "Hold listed scripts or loops to their expected verdicts",
      {"NAME", "Loops or scripts (default: the scripts that pyproject.toml lists, else every loop)"},
      "  hangfuzz suite\n  hangfuzz suite --runs 10000 dataloader-reload-fixed");
  add_job_options(suite, options, true);
  add_search_options(suite, options);

  CLI::App& replay = add_command(app, options, "replay", "Run a saved case again",
                                 {"CASE", "A file that a finding was saved in"},
                                 "  hangfuzz replay .hangfuzz/cases/3fa9c2d1.json");
  replay.add_flag("--pdb", options.pdb, "Stop a script's culprit rank in the debugger, at the cause");

  add_real_ranks(app, replay, options);

  for (CLI::App* command : {&run, &fuzz, &suite}) add_cutting_options(*command, options);
  for (CLI::App* command : {&run, &fuzz, &suite, &replay}) {
    add_simulation_options(*command, options);
    add_output_options(*command, options);
  }

  CLI::App& diagnose = add_command(
      app, options, "diagnose", "Explain a job that has hung, from its Flight Recorder dumps or record",
      {"PATH", "Dumps, folders of them, or a record of `real`"},
      "  hangfuzz diagnose dumps/\n  hangfuzz diagnose --html hang.html node*/comm_lib_trace_rank_*");
  diagnose.add_flag("--ignore-clocks", options.ignore_clocks, "Accept dumps whose times do not overlap");
  add_output_options(diagnose, options);
  add_output_options(
      add_command(app, options, "report", "Show a result that --json saved, in any form",
                  {"RESULT", "A file that --json wrote"}, "  hangfuzz report result.json --html result.html"),
      options);

  CLI::App& merge = add_command(app, options, "merge", "Join the shards of one campaign into one result",
                                {"RESULT", "The file that --json wrote for each shard"},
                                "  hangfuzz merge result.*.json --html result.html");
  add_cases_option(merge, options);
  add_output_options(merge, options);

  add_command(app, options, "doctor", "Say what is installed, and what that allows", {}, "  hangfuzz doctor");
  add_command(app, options, "completion", "Print a shell's completion script", {"SHELL", "bash, zsh or fish"},
              "  source <(hangfuzz completion bash)    # in ~/.bashrc\n"
              "  source <(hangfuzz completion zsh)     # in ~/.zshrc, after compinit\n"
              "  hangfuzz completion fish | source     # in ~/.config/fish/config.fish");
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
  for (const CLI::App* command : app.get_subcommands({})) {
    CommandSyntax syntax{.name = command->get_name(), .about = command->get_description()};
    for (const CLI::Option* option : command->get_options()) {
      if (option->get_positional()) {
        syntax.operand = option->get_name();
        continue;
      }
      if (option->get_group().empty()) continue;
      OptionSyntax described{.value = option->get_items_expected_min() > 0 ? option->get_type_name() : "",
                             .about = option->get_description()};
      for (const std::string& name : option->get_snames()) described.names.push_back("-" + name);
      for (const std::string& name : option->get_lnames()) described.names.push_back("--" + name);
      syntax.options.push_back(std::move(described));
    }
    commands.push_back(std::move(syntax));
  }
  return commands;
}

std::optional<Options> parse_arguments(int argc, const char* const* argv) {
  Options options{.program = argc > 0 ? argv[0] : "hangfuzz"};
  CLI::App app{"Finds the hangs of a distributed training job on a CPU, and names the lines.",
               options.program};
  app.set_version_flag("--version", fmt::format("hangfuzz {}", program_version()));
  app.footer(
      "Examples:\n"
      "  hangfuzz fuzz dataloader-reload          # a known fault, from the catalogue\n"
      "  hangfuzz fuzz -n 2 train.py --lr 0.1     # your script, where torchrun would be\n"
      "  hangfuzz fuzz --help                     # a command's options\n\n"
      "Exit status: 0 nothing found, 1 a finding, 2 bad usage or input, 3 inconclusive.");
  app.get_formatter()->column_width(32);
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
