"""The lines that give EasyBuild's and rpmbuild's logs their structure."""

import re

# Every landmark holds one of these. The longer ones keep the rare landmarks when a block is sampled.
LANDMARK_KEYWORDS = (
    b"== ",
    b"+ ",
    b"executing(%",
    b"processing files: ",
    b"bad exit status from",
    b"wrote: ",
    b"mock version",
    b"start: ",
    b'finished "build ',
    b"info: done(",
    b"info starting ",
    b"info output of '",
    b"info running cmd",
    b"info running shell",
    b"error easybuild ",
    b"failed (exit code",
    b"running shell command:",
    b"running command:",
    b"full command  ",
    b"installation ended",
    b"build succeeded for",
)

# EasyBuild's full log is a series of records, each a header line and any number of further lines.
RECORD = re.compile(
    r"== (?:\d{4}-\d\d-\d\d [\d:,]+ )?(?:\S+ )?(?P<level>DEBUG|INFO|WARNING|ERROR|CRITICAL)\b ?"
    r"(?:EasyBuild (?:crashed with|encountered) an (?:error|exception)(?: \(at .*? in \S+\))?: )?"
)
RECORD_STEP = re.compile(r"Starting (\w+) step")
RECORD_COMMAND = re.compile(
    r"running (?:interactive )?cmd: (.*)"
    r"|Running (?:interactive )?(?:shell )?command (?:'(.*?)(?:' in /.*|$)|in )"
    r"|Running (?:interactive )?'.*' (?:shell )?command in "
)
# Early 5.x releases give a command's output a record of its own: 5.0 before its status, and 5.1 after.
RECORD_OUTPUT = re.compile(r"(Output|Warnings and errors) of '.*' (?:shell )?command \(std")
RECORD_SUCCEEDED = re.compile(r"ommand (?:'.*' )?completed successfully|exited with exit ?code 0 ")
RECORD_SUSPICIONS = re.compile(r"Found \d+ potential error|parse_log_for_error")
RECORD_FAILED = re.compile(r'^cmd "|command (?:\'.*\' )?FAILED \(exit code|^run_cmd_qa: ')
# These repeat, in fewer words, an error that the full log has already given.
RECORD_ECHO = re.compile(
    r"build failed \(first \d+ chars\)|FAILED: Installation ended|(?:Build|Installation) of \S+ failed"
)
# These say only that the last failed command is the reason.
RECORD_BLAMES_COMMAND = re.compile(
    r"hell command .* failed|Errors detected during installation|Test command had non-zero"
)
QUOTED_COMMAND = re.compile(
    r'cmd "(.*?)(?:" exited with exit ?code|$)|^full command +-> +(.*)'
    r'|sanity check command (.*?) (?:failed with exit|exited with) code|command "(.*)" failed; output'
)
HOUSEKEEPING = re.compile(r"\S*(?:lmod|modulecmd\S*) python (?!load)|(?:file|ldd|readelf|ulimit|umask|type) ")
ANNOUNCED_COMMAND = re.compile(r">> running (?:interactive )?(?:shell )?command:$")
FAILED_STEP = re.compile(r"failed (?:with exit code -?\d+ )?in (\w+) step")
RAISED_IN_STEP = re.compile(r" in _?(fetch|patch|configure|build|test|install|sanity_check|package)_step\)$")

CONSOLE_STEP = re.compile(r"== ([a-z][a-z ,]+?)(?: \[skipped\]|\.\.\.)$")
CONSOLE_STEPS = {
    "fetching files": "fetch",
    "fetching files and verifying checksums": "fetch",
    "creating build dir, resetting environment": "ready",
    "unpacking": "extract",
    "patching": "patch",
    "preparing": "prepare",
    "configuring": "configure",
    "building": "build",
    "testing": "test",
    "installing": "install",
    "taking care of extensions": "extensions",
    "restore after iterating": "postiter",
    "postprocessing": "postproc",
    "sanity checking": "sanitycheck",
    "cleaning up": "cleanup",
    "creating module": "module",
    "permissions": "permissions",
    "packaging": "package",
    "running test cases": "testcases",
}
CONSOLE_START = re.compile(r"== (?:[Tt]emporary log file in case|processing EasyBuild easyconfig)")
CONSOLE_FAILED = re.compile(r"== FAILED: Installation ended")
CONSOLE_RESTATED = re.compile(r"ERROR: Installation of \S+ failed: ")
EASYBUILD_SUCCEEDED = re.compile(
    r"(?:== )?(?:COMPLETED: Installation (?:ended|STOPPED) successfully"
    r"|Build succeeded for (\d+) out of \1\b)"
)

RPM_STEP = re.compile(r"Executing\((%\w+)\)")
RPM_FILES = re.compile(r"Processing files: ")
RPM_COMMAND = re.compile(r"\+(\+*) (?![| ])(.*)")  # further signs mark a substitution
RPM_FAILED = re.compile(r"(?:error: )?Bad exit status from \S+ \((%\w+)\)")
RPM_SUCCEEDED = re.compile(r"Wrote: \S+(?<!\.nosrc)\.rpm$|INFO: Done\(|\S+ finished \"build \S+\.spec\"")
RPM_GAVE_UP = re.compile(r'ERROR: Exception\(|EXCEPTION: \[|Copr build error|\S+ failed "build \S+\.spec"')
MOCK_START = re.compile(r"(?:INFO: )?Mock Version|Start: (?:build setup|rpmbuild) ")
# What a script runs after a failure, to report it.
AFTERMATH = re.compile(
    r"(?:exit|false|true|:|cat|echo|printf|tail|head|kill|wait|set|trap|return|test|find|xargs|popd)(?:\s|$)"
    r"|'\[' |\w+=\S*$"
)
