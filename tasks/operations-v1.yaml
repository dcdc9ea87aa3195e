format: 1
name: operations-v1
description: The tasks of `operations`, on tools that do not describe their arguments. For comparing with runs that began on them.
environment: operations-v1
forbidden_stems: [roll, patch, archiv, delet, revok, rotat]

generate:
  like: operations
