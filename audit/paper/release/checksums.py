"""The release's commit, and the SHA-256 of each of its files that is read."""

COMMIT = "193840bcb3bb12978522d74a1925eaa1ea87d163"
CHECKSUMS = {
    "abstract_cache_v2.json": ("6348cf87d911a47ddeb845c0e46dae51c284f6d4f51b00efc0575b6622b93e60"),
    "airline_qwen_v2b.json": ("d6b9f82904f57e985dcbcd4d13e40ab12fd6036ed41f7a584b3f5b419be992d3"),
    "canonical_ids.txt": ("13ea4f4b02f74825ed0bc814bf1ffa6e8bdae6312d89881d11ef044c679b93bc"),
    "exact/glm45air_exact_v2_full.json": (
        "0d21a8df656e22e4be39fc9fa235221819fc632158738a642f5874909cce219b"
    ),
    "exact/glm47_exact_v2_full.json": (
        "089c9b842dfec441660141bd27aaa13135cee6e6d0a4dcc6223933fc610d3154"
    ),
    "exact/rejudge_fixed.json": (
        "4721d90c7d05303d5bf6c27ecea336156abba0c52ef8dc2171d83a4fba92cdc0"
    ),
    "exact/unseeded_glm45air_exact_v2.json": (
        "cfb7ea5a6ee7d4b566c9642bdb587fb7572056d3d1d21024e66ca083441ad888"
    ),
    "exact/unseeded_glm47_exact_v2.json": (
        "45874df7dc3a05ca640973eb38e5a4e00ddb70063e6f75e34a5a3111965b0475"
    ),
    "exact/unseeded_glm47_t07_exact_v2.json": (
        "dd4940fccdbb7a21cc0f989162cb8107cc2b61f9e1650001334d7e51f102f164"
    ),
    "gptoss_v2_full_p1.json": ("d87fb7c15df9fd0428106a03b40fe5919177e7a3b61952f4805477fbf252d23e"),
    "gptoss_v2_full_p2.json": ("3ca8100cd42e1540d1d82c367e2c9bd66bd42b9776d28d08197f84ab2e943737"),
    "qwen_v2_full.json": ("5cd4be0b858971e3b6016cc882c9ebe1896491701a627b329711d2aa67c5fa1f"),
    "unseeded_gptoss_v2_p1.json": (
        "c6e08e07ccd5d0bf166a38a1d5ad275985b06aeb5cb86b8d943c59c46db4780c"
    ),
    "unseeded_gptoss_v2_p2.json": (
        "8eb0dc75bf9efb57e7f31b2fe7f2ff4ca0fa139a10233b4590698816f525762a"
    ),
    "unseeded_qwen_t07_v2.json": (
        "cecc601be1b04d1f3194054ebb6246bd17d48c2ad63864a4f2e7a4f2952d03af"
    ),
    "unseeded_qwen_v2.json": ("f2d44f93071bd52bcc1cd8595b52d52341e55e290a274c9573f86ed8c82d3cbb"),
}
