apiVersion: berm.dev/v1

parameters:
  - name: database
    description: The database's URL. Its password belongs in PGPASSWORD or ~/.pgpass, where ps does not show it.
  - name: folder
    description: Where backups are kept.
    default: backups
  - name: file
    description: The backup to restore.

# A task that was running when Berm was killed is run again, so each of these is safe to repeat.
tasks:
  - name: name
    kind: Command
    spec:
      env:
        FOLDER: "{{ .Params.folder }}"
      script: |
        mkdir -p -- "$FOLDER"
        printf '%s\n' "$FOLDER/$(date -u +%Y%m%dT%H%M%SZ)-$$.dump"
      pipe: dump

  - name: dump
    kind: Command
    timeout: 1h
    spec:
      command: [pg_dump, --format=custom, "--file={{ .Pipes.dump }}.part", "--dbname={{ .Params.database }}"]

  - name: verify
    kind: Command
    spec:
      command: [pg_restore, --file=/dev/null, --, "{{ .Pipes.dump }}.part"]

  - name: keep
    kind: Command
    spec:
      env:
        DUMP: "{{ .Pipes.dump }}"
      script: |
        [ -e "$DUMP" ] || mv -- "$DUMP.part" "$DUMP"
        printf 'Saved %s\n' "$DUMP"

  - name: check
    kind: Command
    spec:
      command: [pg_restore, --file=/dev/null, --, "{{ .Params.file }}"]

  - name: load
    kind: Command
    timeout: 1h
    spec:
      command:
        - pg_restore
        - --clean
        - --if-exists
        - --single-transaction
        - "--dbname={{ .Params.database }}"
        - --
        - "{{ .Params.file }}"

  - name: analyze
    kind: Command
    spec:
      command: [psql, -Xq, --command=ANALYZE, "--dbname={{ .Params.database }}"]

plans:
  backup:
    description: Dump the database, check that the dump can be read, and keep it.
    phases:
      - name: backup
        steps: &backup
          - {name: name, tasks: [name]}
          - {name: dump, tasks: [dump]}
          - {name: verify, tasks: [verify]}
          - {name: keep, tasks: [keep]}

  restore:
    description: Back up what is there now, then load a backup in one transaction.
    phases:
      - name: check
        steps:
          - {name: check, tasks: [check]}
      - name: backup
        steps: *backup
      - name: restore
        steps:
          - {name: load, tasks: [load]}
          - {name: analyze, tasks: [analyze]}
