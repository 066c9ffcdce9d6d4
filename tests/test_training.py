import json
from itertools import count

import pytest
import tokbale
from support import ids_of, oracle, pack, real_texts, write_jsonl
from tokbale import Texts
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import PreTrainedTokenizerFast


def trained_by_hand(texts, size):
    tokenizer = Tokenizer(models.BPE(unk_token="[UNK]"))
    tokenizer.pre_tokenizer, tokenizer.decoder = (
        pre_tokenizers.ByteLevel(add_prefix_space=False),
        decoders.ByteLevel(),
    )
    special, alphabet = ["[PAD]", "[UNK]", "[BOS]", "[EOS]"], pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        min_frequency=2,
        special_tokens=special,
        initial_alphabet=alphabet,
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    return json.loads(tokenizer.to_str())


def saved(bale):
    return json.loads((bale.path / "tokenizer.json").read_bytes())


@pytest.mark.parametrize("tokenizer_docs", [None, 100])
@pytest.mark.parametrize("is_one_shot", [False, True])
def test_only_kept_train_documents_are_trained_on(tokenizer_docs, is_one_shot):
    texts, held_out = real_texts(400), ["zzqqzzqq " * 500, real_texts(400)[0]]
    main = Texts(iter(texts + texts)) if is_one_shot else write_jsonl("a.jsonl", texts + texts)
    bale = pack(
        main,
        train_tokenizer=600,
        tokenizer_docs=tokenizer_docs,
        dedup=True,
        split={"test": 0.3},
        holdout={"held": Texts(held_out)},
    )
    train = [texts[bale["train"].origin(index)[1] - 1] for index in range(len(bale["train"]))]
    assert saved(bale) == trained_by_hand(train[:tokenizer_docs], 600)
    assert ids_of(bale["train"]) == [
        [2, *ids, 3] for ids in map(oracle(bale.path / "tokenizer.json"), train)
    ]
    assert (bale.info()["read"], bale.info()["tokenizer"]["trained_on"], bale.pad) == (
        802,
        tokenizer_docs or len(train),
        0,
    )


def test_an_endless_source_with_a_token_limit():
    bale = pack(
        Texts(f"text number {number}" for number in count()),
        train_tokenizer=270,
        tokenizer_docs=50,
        max_tokens=10_000,
    )
    assert 10_000 <= bale["train"].tokens < 10_020
    assert bale["train"].origin(0) == ("<texts>", 1)


def test_added_special_tokens_and_loading_in_transformers():
    bale = pack(
        Texts(real_texts(100)), train_tokenizer=400, special_tokens=["<|user|>", "</s>"], eos="</s>"
    )
    tokenizer = PreTrainedTokenizerFast(tokenizer_file=str(bale.path / "tokenizer.json"))
    assert tokenizer.convert_tokens_to_ids(["[PAD]", "[EOS]", "<|user|>", "</s>"]) == [0, 3, 4, 5]
    assert (bale.eos, tokenizer.decode(bale["train"][0][1:-1])) == (5, real_texts(100)[0])


def test_too_little_text_for_the_vocabulary():
    with pytest.warns(tokbale.TokbaleWarning, match="only 260 of the 8,000"):
        pack(Texts(["abc"]), train_tokenizer=8000)
    with pytest.raises(tokbale.DataError, match="no train documents"):
        pack(Texts([" "]), train_tokenizer=8000)
