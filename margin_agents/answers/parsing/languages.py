"""The words for "answer" and "confidence". Models translate our labels into the language of the task."""

# ruff: noqa: RUF001

_WORDS = {
    "Arabic": ("الإجابة(?: النهائية)?|الجواب", "(?:مستوى |درجة |نسبة )?الثقة"),
    "Bengali": ("উত্তর", "আত্মবিশ্বাস"),
    "Chinese": (
        "(?:最[终終]|正[确確])?(?:答案|回答)|答",
        "置信度|信心(?:度|指[数數]|水平)?|可信度|[确確]信度|信[赖賴]度|把握",
    ),
    "Czech": ("odpověď|odpoveď", "jistota|istota|spolehlivost"),
    "Dutch": ("antwoord", "zekerheid|vertrouwen|betrouwbaarheid"),
    "Finnish": ("vastaus", "varmuus|luottamus"),
    "French": ("réponse(?: finale)?", "(?:(?:niveau|degré|indice) de )?(?:confiance|certitude)"),
    "German": ("(?:endgültige )?antwort", "konfidenz|sicherheit|zuversicht|vertrauen|gewissheit"),
    "Greek": ("απάντηση", "βεβαιότητα|εμπιστοσύνη"),
    "Hebrew": ("תשובה", "(?:רמת )?ביטחון|ודאות"),
    "Hindi": ("उत्तर|जवाब", "आत्मविश्वास|विश्वास(?: स्तर)?"),
    "Hungarian": ("válasz", "bizonyosság|magabiztosság"),
    "Indonesian": ("jawaban|jawapan", "(?:tingkat )?(?:keyakinan|kepercayaan)"),
    "Italian": ("risposta(?: finale)?", "(?:livello di )?(?:confidenza|fiducia|sicurezza|certezza)"),
    "Japanese": ("答え|解答|正解", "確信度|信頼度|自信度?"),
    "Korean": ("정답|답변|답", "신뢰도|확신도?|자신감"),
    "Persian": ("پاسخ|جواب", "اطمینان"),
    "Polish": ("odpowiedź", "pewność"),
    "Portuguese": ("resposta(?: final)?", "(?:(?:nível|grau) de )?confiança"),
    "Romanian": ("răspuns", "încredere"),
    "Russian": ("ответ", "уверенность|достоверность"),
    "Scandinavian": ("svar", "säkerhet|sikkerhe[dt]|konfidens"),
    "Spanish": ("respuesta(?: final)?", "(?:(?:nivel|grado) de )?(?:confianza|certeza)"),
    "Thai": ("คำตอบ", "ความมั่นใจ"),
    "Turkish": ("cevap|yanıt", "güven(?: düzeyi)?"),
    "Ukrainian": ("відповідь", "[ву]певненість"),
    "Vietnamese": ("đáp án|(?:câu )?trả lời", "độ tin cậy|(?:mức )?độ tự tin"),
}
ANSWER, CONFIDENCE = ("|".join(words).replace(" ", "[ ]") for words in zip(*_WORDS.values(), strict=True))
"""These alternatives are for verbose patterns."""
