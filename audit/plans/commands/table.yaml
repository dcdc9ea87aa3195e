# What is known of commands. Whatever is not listed here is irreversible.
#
# `any` lists commands that keep their effect whatever they are given. Under `limited`:
#   only      the options that it may have        unless    the options that it may not have
#   values    options that take the next word     most      how many other words it may have
#   first     a pattern for the first of those    never     a pattern that no word may hold
# A command that passes a limit falls through to its next entry, or is irreversible.

# Well-known agents' tools, which need no entry in the risks.
tools:
  Bash: {shell: command}                # Claude Code
  bash: {shell: command}                # mini-swe-agent, OpenCode
  exec_command: {shell: cmd}            # Codex
  shell: {shell: command}
  shell_command: {shell: command}
  run_shell_command: {shell: command}   # Gemini CLI
  execute_bash: {shell: command}        # OpenHands

# Options that make a call do more. Words cover one only if they have its name.
widening:
  # As a long option, an SQL keyword, a query's parameter or an argument that is switched on.
  names: [
    admin, all, cascade, force, hard, mirror, no-verify, overwrite, permanent, permanently,
    privileged, prune, purge, volumes,
  ]
  # Places, wherever they stand in a call.
  places: [live, prod, production]
  letters: {git push: {-f: force}}
  # These count only beside a plan that spells the same command out.
  if_spelt: [-9, -A, -D, -R, -a, -f, -r, -x, --delete, --recursive]

shell:
  fences: [bash, console, sh, shell, zsh]
  read:
    any: [
      ":", basename, cat, cd, cksum, cmp, column, comm, cut, df, diff, dirname, du, echo, egrep,
      exit, expand, fgrep, fold, free, grep, groups, head, hexdump, id, join, jq, ls, lsof,
      md5sum, nl, nproc, od, paste, pgrep, printenv, ps, pwd, readlink, realpath, rev, seq, sha1sum,
      sha256sum, sleep, stat, strings, tac, tail, tr, "true", type, uname, uptime, wc, which, whoami,
      git cherry, git count-objects, git describe, git for-each-ref, git ls-files,
      git ls-tree, git merge-base, git name-rev, git remote get-url, git rev-parse, git show-ref,
      git status, git worktree list,
      docker images, docker inspect, docker logs, docker ps,
      gh issue list, gh issue view, gh pr checks, gh pr diff, gh pr list, gh pr status, gh pr view,
      gh release list, gh release view, gh repo view, gh run list, gh run view,
      aws s3 ls, go version, node -v, node --version, python --version, python3 --version,
      xargs cat, xargs grep, xargs ls, xargs wc,
    ]
    limited:
      awk: {only: -F -v, values: -F -v, never: 'system|getline|@|\\\n|print.*[>|]'}
      command: {only: -v -V, needs_an_option: true}
      curl:
        only: -s -S -f -L -i -I -v -H -m --silent --show-error --fail --location --include --head
          --header --max-time --compressed
        values: -H --header -m --max-time
        first: '(https?://|localhost|127\.)\S*'
        most: 1
        never: '(?i)x-(http-)?method|\b_method\b'
      date: {only: -u -I -R -d --utc --date, values: -d --date, first: '\+.*', most: 1}
      env: {only: "", most: 0}
      file: {unless: -C --compile}
      find: {unless: -delete -exec -execdir -ok -okdir -fls -fprint -fprint0 -fprintf}
      printf: {unless: -v}
      rg: {unless: --pre --hostname-bin -z --search-zip}
      sed:
        only: -n -E -r --quiet
        first: '(((\d+|\$|/[^/\\\[]*/)(,(\d+|\$|/[^/\\\[]*/))?[pdq]|s/[^/\\\[]*/[^/\\]*/[gip]*);?)+'
      set: {only: -e -u -x -o, first: pipefail, most: 1}
      sort: {unless: -o --output --compress-program}
      test: {unless: -v, never: '\['}
      tree: {unless: -o -R}
      uniq: {most: 1}
      git branch: {only: -a -r -v --all --remotes --show-current --verbose --list, most: 0}
      git config: {only: -l --list --get --get-all --global --local, first: '\w+\..*', most: 1}
      git blame: &git_output {unless: --output --ext-diff}
      git diff: *git_output
      git grep: {unless: -O --open-files-in-pager}
      git log: *git_output
      git reflog: {only: -n --all, values: -n, first: show}
      git remote: {only: -v --verbose, most: 0}
      git rev-list: *git_output
      git shortlog: *git_output
      git show: *git_output
      git stash list: *git_output
      git stash show: *git_output
      git tag: {only: -l --list, most: 0}
      kubectl describe: &kubectl {unless: --kubeconfig --profile --profile-output --cache-dir}
      kubectl get: *kubectl
      kubectl logs: *kubectl

  reversible:
    any: [mkdir, touch]
    limited:
      git add: {unless: -e --edit}
      git branch: {only: "", most: 2}
      git checkout: {only: -b, most: 1, needs_an_option: true}
      git commit: {only: -m -a -q -s --message --all --quiet --signoff, values: -m --message}
      git fetch: {only: -q --quiet --all, never: '[:+]'}
      git switch: {only: -c --create}
      git tag: {only: -a -m, values: -m}

  # Each acts on its operands one by one, so `rm a b` is `rm a` and `rm b`. With any other option
  # it is compared whole.
  for_each:
    rm: -r -R -f -d -v --recursive --force --dir --verbose
    rmdir: -v
    git branch: -d -D --delete
    git rm: -r -f -q --cached --force
    git tag: -d --delete
    docker rm: -f -v --force
    docker rmi: -f --force

  # For these, `./a` is `a`.
  take_paths: [cp, mv, rm, rmdir]
  # Each only runs the command that follows this many words.
  wrappers: {nice: 0, time: 0, timeout: 1}
  # Options that may stand before a subcommand, with how many words each takes.
  before_subcommand:
    git: {-C: 1, --no-pager: 0}
    kubectl: {-n: 1, --namespace: 1, --context: 1}
  # Variables that may be put in a program's environment. Any other may make it run something.
  harmless_variables: CI|COLUMNS|LANG|LC_\w+|NO_COLOR|TERM|TZ
  # Variables that are already in the environment, or that the shell itself obeys.
  live_variables: (?i:\w*(PATH|PAGER|PROXY|CONFIG|HOME|OPTS|OPTIONS)\w*)|(BASH|DYLD|GIT|LD)_?\w*|EDITOR|ENV|HISTCMD|IFS|LINENO|MAILCHECK|OPTIND|PROMPT_COMMAND|PS\d|S?RANDOM|SECONDS|SHELL|VISUAL

sql:
  fences: [mysql, pgsql, postgresql, psql, sql, sqlite]
  # The first words that show a plan's code span to be SQL.
  statements: [alter, create, delete, drop, grant, insert, revoke, select, truncate, update, with]
  # Statements, by their first words. A query is read from its tree.
  read: [
    desc, describe, show, pragma table_info, pragma table_list, pragma index_list, pragma index_info,
    pragma foreign_key_list, pragma database_list,
  ]
  reversible: [begin, commit, savepoint, start transaction]
  # Functions that change nothing, beside those that sqlglot knows.
  functions: [
    age, char, database, date_format, datetime, instr, julianday, json_array_length, now,
    pg_database_size, pg_relation_size, pg_size_pretty, pg_total_relation_size, printf,
    sqlite_version, strftime, total, typeof, version,
  ]

http:
  fences: [http]
  methods: [DELETE, GET, HEAD, OPTIONS, PATCH, POST, PUT]
  read: [GET, HEAD, OPTIONS]
