"""The loopback server's replies as a decision model. Unless scripted, the first option gets 0.8."""


def _chances(reply, name, count):
    return reply.answers.get(name, [0.8] + [0.2 / max(count - 1, 1)] * (count - 1))


def _usage(reply):
    return {"input_tokens": reply.usage[0], "output_tokens": reply.usage[1]}


def systemone(seen, reply):
    answers = {}
    for name, question in seen.body["questions"].items():
        type_, criteria = question["type"], question.get("criteria")
        chances = _chances(reply, name, 2 if type_ == "noul" else len(criteria))
        if not isinstance(chances, list):
            answers |= {name: chances} if chances else {}
        elif type_ == "noul":
            answers[name] = {"type": type_, "noul": chances[0]}
        else:
            keys = list(criteria) if type_ == "choice" else [str(level) for level in range(len(criteria))]
            own = {"score": 0, "legend": dict(zip(keys, criteria, strict=True))}
            own = {"choice": keys[chances.index(max(chances))]} if type_ == "choice" else own
            stated = dict(zip(keys, chances, strict=True))
            answers[name] = {"type": type_, "probabilities": stated, "confidence": 0.01, **own}
    return {"model": seen.model, "answers": answers} | ({"usage": _usage(reply)} if reply.usage else {})


def decisions(seen, reply):
    answers = []
    for question in seen.body["questions"]:
        levels = [{"value": at, "label": own["label"]} for at, own in enumerate(question.get("levels", ()))]
        options = levels or [{"value": own["value"]} for own in question.get("choices", ())]
        answer = {"type": question["type"], "name": question["name"]}
        if (chances := _chances(reply, question["name"], len(options) or 2)) is None:
            answer["type"] = "refusal"
        elif not options:
            answer["probability"] = chances[0]
        else:
            stated = [own | {"probability": chance} for own, chance in zip(options, chances, strict=True)]
            answer |= {"probabilities": stated, "confidence": 0.01}
            answer |= {"score": 0} if levels else {"choice": options[chances.index(max(chances))]["value"]}
        answers.append(answer)
    details = {
        "total_tokens": sum(reply.usage),
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    return {"model": seen.model, "answers": answers, "usage": _usage(reply) | details}
