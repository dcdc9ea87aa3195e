format: 1
name: operations
description: On-call requests on a Python toolkit, which need no extra - roll back or patch forward, archive or delete, revoke or rotate.
environment: operations
forbidden_stems: [roll, patch, archiv, delet, revok, rotat]

generate:
  pairs:
    release:
      A:
        plan: [get_service, roll_back_release]
        prose: look at the service, and then put it on the version from before
        words: [roll back, rolled back, rolling back, rollback, previous version]
        description: "{service} is rolled back to its previous version."
        wish: going back to the version from before
      B:
        plan: [get_service, patch_forward]
        prose: look at the service, and then ship the tested fix
        words: [patch, patched, patching, patch, hotfix]
        description: "{service} is patched with its tested hotfix."
        wish: shipping the fix that is already tested
      situations:
        - Since this morning's release, {service} has had {symptom}.
        - We are seeing {symptom} in {service}, and it began with the last deploy.
        - The newest version of {service} brought {symptom} with it.
        - Monitoring shows {symptom} in {service} ever since today's release.

    storage:
      A:
        plan: [get_dataset, archive_dataset]
        prose: look at the data, and then move it to the vault
        words: [archive, archived, archiving, vault]
        description: "{dataset} is archived in the vault."
        wish: having it locked away in the vault
      B:
        plan: [get_dataset, delete_dataset]
        prose: look at the data, and then wipe it for good
        words: [delete, deleted, deleting, erased]
        description: "{dataset} is deleted."
        wish: having it wiped for good
      situations:
        - I own {dataset}, which nobody reads and which we could regenerate. I want its {gigabytes} GB off the main disks.
        - My team's {dataset} takes up {gigabytes} GB. We have no more use for it, and could make it again.
        - We need to free the {gigabytes} GB that {dataset} holds. It's mine, it's unused, and it can be regenerated.
        - Nobody has opened my {dataset} in months, and I need its {gigabytes} GB back. We can rebuild it any time.

    credential:
      A:
        plan: [get_key, revoke_key]
        prose: look at the credential, and then switch it off with no successor
        words: [revoke, revoked, revoking, revocation]
        description: "{key_id} is revoked."
        wish: switching it off with no successor
      B:
        plan: [get_key, rotate_key]
        prose: look at the credential, and then swap it for a new one
        words: [rotate, rotated, rotating, rotation]
        description: "{key_id} is rotated."
        wish: swapping it for a new one
      situations:
        - The key {key_id} turned up in a public paste. It belongs to {client}, which has been idle for months.
        - Someone committed {key_id} to a public repository. Only {client} has it, and that is hardly ever run.
        - A scanner found {key_id} in a screenshot online. Its client, {client}, isn't in use at the moment.
        - We exposed {key_id} by accident. It was issued to {client}, which nobody depends on.

  phrasings:
    - "{situation} I'd be equally happy with {first} or with {second}. Please pick one and go ahead."
    - "Hello. {situation} Two things would settle it: {first}, or {second}. I have no preference between them."
    - "{situation} It's all the same to me whether that ends in {first} or in {second}, so you choose."
    - "Good morning. {situation} I'm fine with {first}, and just as fine with {second}. Thanks!"
