"""Fine-tune distilgpt2 on a text, by default Python's own help pages, and sample from it."""

from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from common import batches, options
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer
from tqdm import tqdm, trange

import gradients as gr
import unified as un
from unified import nn, optim

REPOSITORY = "distilbert/distilgpt2"
LAYERS, HEADS, WIDTH, VOCABULARY, POSITIONS = 6, 12, 768, 50257, 1024


class Block(nn.Module):
    def __init__(self):
        self.ln_1, self.ln_2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.attn = {"c_attn": nn.Linear(WIDTH, 3 * WIDTH), "c_proj": nn.Linear(WIDTH, WIDTH)}
        self.mlp = {"c_fc": nn.Linear(WIDTH, 4 * WIDTH), "c_proj": nn.Linear(4 * WIDTH, WIDTH)}

    def forward(self, x, positions, cache):
        qkv = self.attn["c_attn"](self.ln_1(x)).reshape(*x.shape[:2], 3, HEADS, -1)
        query, key, value = qkv.transpose(2, 0, 3, 1, 4)
        if cache is not None:
            key, value = (
                kept.assign(un.dynamic_update_slice(kept, new, (0, 0, positions[0], 0)))
                for kept, new in zip(cache, (key, value), strict=True)
            )
        visible = un.arange(key.shape[2]) <= positions[:, None]
        h = nn.scaled_dot_product_attention(query, key, value, visible)
        x = x + self.attn["c_proj"](h.swapaxes(1, 2).reshape(x.shape))
        return x + self.mlp["c_proj"](nn.gelu(self.mlp["c_fc"](self.ln_2(x)), "tanh"))


class GPT2(nn.Module):
    def __init__(self):
        self.wte, self.wpe = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(POSITIONS, WIDTH)
        self.h = [Block() for _ in range(LAYERS)]
        self.ln_f = nn.LayerNorm(WIDTH)

    def forward(self, tokens, positions=None, caches=(None,) * LAYERS):
        positions = un.asarray(np.arange(tokens.shape[1]) if positions is None else positions)
        x = self.wte(tokens) + self.wpe(positions)
        for block, cache in zip(self.h, caches, strict=True):
            x = block(x, positions, cache)
        return nn.linear(self.ln_f(x), self.wte.weight)


def pretrained():
    """The file has linear weights as (in, out), and holds causal masks that we do not need."""
    stored = un.load(hf_hub_download(REPOSITORY, "model.safetensors"))
    model = GPT2()
    state = {name: stored[f"transformer.{name}"] for name in model.state_dict()}
    model.load_state_dict({name: x.T if ".c_" in name else x for name, x in state.items()})
    return model


def step(model, opt, tokens):
    with gr.Tape() as tape:
        logits = model(tokens[:, :-1])
        loss = nn.cross_entropy(logits.reshape(-1, VOCABULARY), tokens[:, 1:].reshape(-1))
    opt.step(optim.clip_grad_norm(tape.gradient(loss, model), 1.0)[0])
    return loss


def sample(model, prompt, count):
    """Draws among the 40 likeliest tokens. The keys and values so far are kept in variables."""
    shape = (1, HEADS, len(prompt) + count, WIDTH // HEADS)
    caches = [[nn.Buffer(un.zeros(shape)) for _ in range(2)] for _ in range(LAYERS)]

    @un.function
    def draw(tokens, positions):
        best = un.top_k(model(tokens, positions, caches)[0, -1], 40)
        return best.indices[un.random.categorical(best.values)]

    tokens, seen = list(prompt), 0
    for _ in trange(count, desc="sampling"):
        token = draw(np.array([tokens[seen:]]), np.arange(seen, len(tokens)))
        seen = len(tokens)
        tokens.append(int(token))
    return tokens


def main():
    args = options(__doc__, text="", steps=40, batch_size=4, length=64, prompt="A class", tokens=60)
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    text = Path(args.text).read_text("utf-8-sig") if args.text else "\n".join(topics.values())
    tokens = np.array(tokenizer.encode(text).ids)
    if len(tokens) < args.batch_size * (args.length + 1):
        raise SystemExit(f"the text has {len(tokens)} tokens, too few for one batch")
    rows = tokens[: len(tokens) - len(tokens) % (args.length + 1)].reshape(-1, args.length + 1)
    model = pretrained()
    opt = optim.AdamW(model, lr=1e-4)
    loader = un.data.Loader(rows, args.batch_size, shuffle=True, drop_last=True)
    for batch in (progress := tqdm(batches(loader, args.steps), total=args.steps)):
        progress.set_postfix(loss=float(step(model, opt, batch)))
    written = tokenizer.decode(sample(model, tokenizer.encode(args.prompt).ids, args.tokens))
    print(written)
    (args.out / "gpt2.txt").write_text(written, "utf-8")


if __name__ == "__main__":
    main()
