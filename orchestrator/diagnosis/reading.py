"""Follows a log's steps and commands, and keeps the evidence of the one that failed."""

from collections import deque
from typing import BinaryIO, Literal, NamedTuple

from orchestrator.diagnosis import landmarks
from orchestrator.diagnosis.downloads import Downloads
from orchestrator.diagnosis.evidence import Evidence, unmatched
from orchestrator.diagnosis.rule import Hit, Rank
from orchestrator.diagnosis.rulebook import Rules
from orchestrator.diagnosis.scan import Line
from orchestrator.diagnosis.stream import blocks

Builder = Literal["easybuild", "rpm", ""]

_CONTEXT_COMMANDS = 5
_COMMAND_CHARACTERS = 500


class Step:
    def __init__(self, name: str, start: int) -> None:
        self.name = name
        self.commands: deque[str] = deque(maxlen=_CONTEXT_COMMANDS)
        self.downloads = Downloads()
        self.everything = Evidence(start)
        self.output: Evidence | None = None  # of the command or record being read
        self.latest_output: Evidence | None = None  # of EasyBuild's last command
        self.failed_output: Evidence | None = None  # of the last command known to have failed
        self.just_failed = False  # EasyBuild has run no command since that one
        self.verdict: Evidence | None = None  # what the builder gave as its reason for stopping
        self.headline: Hit | None = None  # the first line of that
        self.restated: Evidence | None = (
            None  # the console's last message, which unlike the rest is not wrapped
        )
        self.has_ended = False  # the builder has said that it failed, and what follows repeats it

    def ran(self, command: str) -> None:
        command = command.strip()[:_COMMAND_CHARACTERS]
        if command in self.commands:
            self.commands.remove(command)
        if command and not landmarks.HOUSEKEEPING.match(command):
            self.commands.append(command)

    def blamed(self) -> Evidence:
        """The builder's own words, unless they name no cause and the command that just failed does."""
        failed = self.failed_output if self.just_failed else None
        if failed and failed.holds(Rank.SYMPTOM) and not (self.verdict and self.verdict.holds(Rank.SYMPTOM)):
            return failed if self.name != "sanitycheck" else self.verdict or failed
        restated = self.restated
        if restated and (restated.holds(Rank.SYMPTOM) or not self.everything.holds(Rank.SYMPTOM)):
            return self.verdict or restated
        return self.verdict or self.everything


class Reading(NamedTuple):
    builder: Builder
    step: Step
    evidence: Evidence
    decisive: Hit | None
    shows_failure: bool


def read(stream: BinaryIO, rules: Rules) -> Reading:
    reader = _Reader(rules)
    for line in rules.scanner.lines(blocks(stream)):
        reader.take(line)
    return reader.finish(line)


class _Reader:
    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._builder: Builder = ""
        self._step = Step("", -1)
        self._failed_step: Step | None = None
        self._ending: Hit | None = None
        self._is_muted = False
        self._in_record = False
        self._has_succeeded = False

    def take(self, line: Line) -> None:
        text = line.text
        if text.startswith("== "):
            if record := landmarks.RECORD.match(text):
                self._take_record(line, record["level"], record.end())
                return
            self._take_console_line(line)
        elif self._builder != "easybuild" and self._take_rpm_landmark(line):
            return
        elif landmarks.CONSOLE_RESTATED.match(text):
            self._close_record(line)
            self._step.output = self._step.restated = Evidence(line.offset)
        if self._is_muted:
            self._weigh_ending(line)
            return
        if landmarks.ANNOUNCED_COMMAND.match(text):
            commands = [each.text for each in line.after(6) if not each.text.startswith(("[", "/tmp/"))]
            self._step.ran(commands[0] if commands else "")
        else:
            self._note_step_and_command(text)
            self._weigh(line)

    def finish(self, end: Line) -> Reading:
        self._close_record(end)
        step = self._step
        if self._failed_step and not (step.has_ended or step.verdict or step.everything.holds(Rank.CAUSE)):
            step = self._failed_step
        evidence = step.blamed()
        if not step.verdict and not step.has_ended and self._builder != "easybuild":
            evidence.end_output(end)
        decisive = evidence.decisive()
        if step.headline and (not decisive or decisive.rank is Rank.VAGUE):
            decisive = (evidence is step.failed_output and decisive) or step.headline
        shows_failure = step.has_ended or step.verdict is not None or evidence.shows_failure
        if self._has_succeeded and not (decisive and decisive.rank >= Rank.CAUSE):
            shows_failure = step.has_ended or step.verdict is not None
        return Reading(
            self._builder, step, evidence, self._ending or decisive, shows_failure or self._ending is not None
        )

    def _weigh(self, line: Line) -> None:
        self._add(self._rules.match(line), line)

    def _weigh_ending(self, line: Line) -> None:
        hit = self._rules.match(line)
        if hit and hit.rank is Rank.ENDING:
            self._add(hit, line)

    def _add(self, hit: Hit | None, line: Line) -> None:
        if not hit or hit.rank is Rank.HARMLESS:
            return
        if hit.rank is Rank.ENDING:
            # A scheduler that kills a job for a reason also says that it was canceled.
            if not self._ending or hit.precedence < self._ending.precedence:
                self._ending = hit
            return
        step = self._step
        if step.has_ended and step.verdict:
            return
        step.everything.add(hit, line)
        if step.output:
            step.output.add(hit, line)

    def _start_step(self, name: str, line: Line) -> None:
        if self._step.has_ended:
            self._failed_step = self._step
        self._step = Step(name, line.offset)
        self._ending = None
        self._has_succeeded = False

    def _succeed(self, line: Line) -> None:
        self._start_step("", line)
        self._has_succeeded = True
        if self._builder == "rpm":  # EasyBuild's next success is another recipe's; mock's is a second try
            self._failed_step = None

    def _note_step_and_command(self, text: str) -> None:
        if failed := landmarks.FAILED_STEP.search(text):
            self._step.name = failed[1]
        elif not self._step.name and (raised := landmarks.RAISED_IN_STEP.search(text)):
            self._step.name = raised[1].replace("_", "")
        if not self._step.has_ended or not self._step.commands:
            quoted = landmarks.QUOTED_COMMAND.search(text)
            if quoted and not text.startswith("ERROR: Build of"):
                self._step.ran("".join(quoted.groups("")))

    def _close_record(self, line: Line) -> None:
        step = self._step
        if self._in_record and step.output and step.output in (step.failed_output, step.latest_output):
            step.output.end_output(line)
        if self._in_record:
            step.output = None
        self._in_record = self._is_muted = False

    def _take_record(self, line: Line, level: str, message_start: int) -> None:
        self._close_record(line)
        self._builder, self._in_record = "easybuild", True
        step, message = self._step, line.text[message_start:]
        if started := landmarks.RECORD_STEP.match(message):
            self._start_step(started[1], line)
        elif command := landmarks.RECORD_COMMAND.match(message):
            step.ran(command[1] or command[2] or "".join(each.text for each in line.after(1)))
            step.just_failed = False
        elif landmarks.EASYBUILD_SUCCEEDED.match(message):
            self._succeed(line)
        elif landmarks.RECORD_ECHO.match(message):
            step.has_ended = True
            self._note_step_and_command(message)
            self._weigh(line)
        elif level in ("ERROR", "CRITICAL"):
            self._take_error(line, message_start)
        elif landmarks.RECORD_SUCCEEDED.search(message):
            self._is_muted, step.just_failed = True, False
            if not step.has_ended:
                step.everything = Evidence(line.offset)
        elif landmarks.RECORD_SUSPICIONS.match(message):
            self._is_muted = True
        elif output := landmarks.RECORD_OUTPUT.match(message):
            self._take_output(line, is_continued=output[1] != "Output")
        elif landmarks.RECORD_FAILED.search(message) and (level == "WARNING" or "exit code" in message):
            if "see output above" not in message:
                step.output = step.latest_output = Evidence(line.offset)
            step.failed_output, step.just_failed = step.latest_output, True
        elif level == "WARNING":
            step.downloads.note(message, line.quote(message_start))
            if message.startswith(("Sanity check", "failing sanity check")):
                self._weigh(line)

    def _take_output(self, line: Line, *, is_continued: bool) -> None:
        step = self._step
        if not is_continued:
            step.latest_output = Evidence(line.offset)
            if step.just_failed and not (step.failed_output and step.failed_output.shows_failure):
                step.failed_output = step.latest_output
        step.output = step.latest_output

    def _take_error(self, line: Line, message_start: int) -> None:
        """EasyBuild logs even the errors that it goes on to handle, so only the last one is its verdict."""
        step, message = self._step, line.text[message_start:]
        line.text = message
        hit = self._rules.match(line)
        if (hit and hit.rank is Rank.HARMLESS) or (step.has_ended and step.verdict):
            self._is_muted = True
            return
        self._note_step_and_command(message)
        has_text = bool(message) or not (following := line.after(1))
        step.headline = unmatched(line if has_text else following[0], Rank.NOTICE)
        if (step.failed_output or step.latest_output) and landmarks.RECORD_BLAMES_COMMAND.search(message):
            step.failed_output = step.failed_output or step.latest_output
            step.verdict, self._is_muted = step.failed_output, True
            if step.verdict and hit and hit.rank >= Rank.SYMPTOM:  # the exit status may show a kill
                step.verdict.add(hit, line)
            return
        step.output = step.verdict = Evidence(line.offset)
        if landmarks.RECORD_FAILED.search(message):
            step.failed_output, step.just_failed = step.output, True
        self._add(hit, line)

    def _take_console_line(self, line: Line) -> None:
        text = line.text
        started = landmarks.CONSOLE_STEP.match(text)
        if started and started[1] in landmarks.CONSOLE_STEPS:
            self._start_step(landmarks.CONSOLE_STEPS[started[1]], line)
        elif landmarks.EASYBUILD_SUCCEEDED.match(text):
            self._succeed(line)
        elif landmarks.CONSOLE_FAILED.match(text):
            self._close_record(line)
            self._step.has_ended = True
        elif not landmarks.CONSOLE_START.match(text):
            return
        self._close_record(line)
        self._builder = "easybuild"

    def _take_rpm_landmark(self, line: Line) -> bool:
        text, step = line.text, self._step
        if command := landmarks.RPM_COMMAND.match(text):
            is_indented = line.raw.endswith((f"  {text}", f"\t{text}"))
            if not command[1] and not is_indented:
                self._take_rpm_command(line, command[2])
            return True
        if started := landmarks.RPM_STEP.match(text):
            if started[1] in ("%doc", "%license"):  # these run within %files, and their errors add up
                return True
            if started[1] in ("%clean", "%rmbuild") and self._has_succeeded:
                return True
            self._start_step(started[1], line)
        elif landmarks.RPM_FILES.match(text):
            if step.name != "%files":
                self._start_step("%files", line)
        elif failed := landmarks.RPM_FAILED.match(text):
            if not step.has_ended:
                self._end_rpm_script(line, failed[1])
        elif landmarks.RPM_SUCCEEDED.match(text):
            self._builder = "rpm"
            self._succeed(line)
        elif landmarks.RPM_GAVE_UP.match(text):
            step.everything.end_output(line)
            self._weigh(line)
            step.has_ended = True
        elif landmarks.MOCK_START.match(text):
            self._start_step("", line)
        else:
            return False
        self._builder = "rpm"
        return True

    def _take_rpm_command(self, line: Line, command: str) -> None:
        step = self._step
        if step.has_ended or (not self._builder and step.everything.saw_exit):
            return
        if step.output and step.output.holds(Rank.TEST):  # most likely a line of a failed test's diff
            return
        step.ran(command)
        if step.output and landmarks.AFTERMATH.match(command):
            return
        if step.output and (step.output.saw_exit or step.output.holds(Rank.CAUSE)):
            step.failed_output = step.output
        step.output = Evidence(line.offset)
        step.headline = unmatched(line, Rank.NOTICE) if self._builder == "rpm" else None

    def _end_rpm_script(self, line: Line, name: str) -> None:
        """The script runs under `sh -e`, so its last command failed, unless that only passed on a failure."""
        step = self._step
        verdict = step.output or step.everything
        earlier = step.failed_output
        if earlier and not verdict.holds(Rank.SYMPTOM if earlier.holds(Rank.CAUSE) else Rank.GENERIC):
            verdict = earlier
        verdict.end_output(line)
        step.name, step.has_ended = name, True
        step.verdict = step.failed_output = verdict
        step.headline = step.headline or unmatched(line, Rank.NOTICE)
