"""Make the synthetic speech that `fishervoice.datasets.load_sample` returns.

    python examples/reproduce/make_sample.py

Requires espeak-ng; the bundled clips are from version 1.51. Every voice speaks every language and
no sentence is repeated, so neither predicts the language. The samples are deterministic; only
the Ogg serial numbers differ between runs.
"""

import io
import subprocess
from pathlib import Path

import numpy as np
import soundfile
import soxr

OUTPUT_DIRECTORY = Path(__file__).resolve().parents[2] / "fishervoice" / "datasets" / "sample"
SAMPLE_RATE = 16_000
# About 17 kbit/s. Vorbis decodes faster, but its headers alone would take a third of the 2 MB.
OPUS_COMPRESSION = 0.96
VARIANTS = """
m1 f1 m2 f2 m3 f3 m4 f4 m5 f5 m6 Annie m7 linda m8 steph Andy belinda
Denis aunty Michael Andrea victor anika quincy
"""
SENTENCES = {
    "de": """
Der Bäcker an der Ecke öffnet seinen Laden schon vor Sonnenaufgang.
Gestern hat es so stark geregnet, dass der Keller voll Wasser lief.
Meine Schwester möchte im Herbst mit dem Zug nach Norden fahren.
Auf dem Markt gab es frische Kirschen, Pflaumen und grüne Bohnen.
Könntest du bitte das Fenster schließen, bevor du schlafen gehst?
Die Kinder bauen hinter der Scheune eine Hütte aus alten Brettern.
Nach dem Frühstück wandern wir durch den Wald bis zum kleinen See.
Unser Nachbar repariert jeden Samstag sein rostiges Fahrrad.
Im Winter bleibt die schmale Straße über den Berg meistens gesperrt.
Ich habe meinen Schlüssel wahrscheinlich im Büro liegen lassen.
Die Lehrerin erklärte geduldig, warum der Mond seine Form verändert.
Wenn die Suppe zu salzig ist, hilft manchmal eine rohe Kartoffel.
Am Hafen warten viele Fischer darauf, dass sich der Nebel verzieht.
Dieses Buch erzählt von einer langen Reise durch die heiße Wüste.
Wie viel kostet eine Fahrkarte für zwei Erwachsene und einen Hund?
Der Arzt empfiehlt mehr Bewegung und deutlich weniger Zucker.
Zwischen den Häusern wächst eine Eiche, die dreihundert Jahre alt ist.
Heute Abend spielt das Orchester zum ersten Mal unter freiem Himmel.
Niemand wusste genau, wer den Kuchen aus der Küche genommen hatte.
Die neue Brücke soll spätestens im nächsten Frühling fertig werden.
Mein Großvater sammelt Briefmarken aus fast allen Ländern der Welt.
Wegen des Sturms mussten sämtliche Flüge kurzfristig abgesagt werden.
Unter dem Sofa schläft eine graue Katze mit vier weißen Pfoten.
Wir treffen uns um halb acht vor dem Eingang der Bibliothek.
Der Bauer treibt seine Schafe jeden Morgen auf die obere Wiese.
Leider funktioniert der Aufzug seit letzter Woche überhaupt nicht mehr.
Sie schrieb ihrer Freundin einen langen Brief über das neue Leben.
In der Werkstatt riecht es nach Holz, Leim und frischer Farbe.
Hast du schon gehört, dass die Mannschaft das Endspiel gewonnen hat?
Die Bienen fliegen von Blüte zu Blüte und suchen nach süßem Nektar.
Ohne Landkarte hätten wir den Rückweg ins Dorf niemals gefunden.
Das Museum zeigt bis Ende August seltene Uhren und goldene Münzen.
Bitte stellen Sie Ihren Koffer nicht direkt vor den Notausgang.
Als der Strom ausfiel, zündeten wir Kerzen an und spielten Karten.
Der Fluss führt nach dem trockenen Sommer ungewöhnlich wenig Wasser.
Zum Geburtstag wünscht sich der Junge eine Trommel und ein Zelt.
Morgen früh bringe ich die leeren Flaschen zurück in den Supermarkt.
Vom Turm aus sieht man bei klarem Wetter sogar die fernen Gipfel.
Die Schneiderin näht aus blauem Stoff einen besonders warmen Mantel.
Eigentlich wollten wir nur kurz bleiben, doch dann wurde es Mitternacht.
Jedes Jahr kehren die Störche auf das Dach des Rathauses zurück.
Für den Teig braucht man Mehl, Butter, Milch und drei große Eier.
Der Schaffner pfiff laut, und langsam setzten sich die Wagen in Bewegung.
Warum hast du mir nicht gesagt, dass die Besprechung verschoben wurde?
Im Garten hängen die Äpfel so tief, dass man keine Leiter braucht.
Die Studenten lernen oft bis spät in die Nacht für ihre Prüfungen.
Ein kräftiger Wind blies die gelben Blätter quer über den Schulhof.
Seit dem Umzug wohnen meine Eltern in einer ruhigen Seitenstraße.
Der Kellner brachte uns versehentlich die Rechnung vom Nebentisch.
Am Strand fanden die Mädchen Muscheln, Federn und glatte Steine.
""",
    "en": """
The baker on the corner opens his shop well before the sun comes up.
It rained so hard yesterday that the cellar filled with muddy water.
My sister would like to travel north by train some time this autumn.
The market was selling fresh cherries, ripe plums and green beans.
Could you please shut the kitchen window before you go to sleep?
Behind the barn the children are building a hut out of old boards.
After breakfast we shall walk through the forest to the little lake.
Our neighbour spends every Saturday repairing his rusty bicycle.
During winter the narrow road over the mountain is usually closed.
I have probably left my keys on the desk in the office once again.
The teacher patiently explained why the moon keeps changing its shape.
When the soup is too salty, adding a raw potato sometimes helps.
Down at the harbour the fishermen are waiting for the fog to lift.
This book tells the story of a long journey across the burning desert.
How much is a return ticket for two adults and a rather large dog?
The doctor recommends more exercise and considerably less sugar.
Between those houses grows an oak that is three hundred years old.
Tonight the orchestra will play in the open air for the very first time.
Nobody knew exactly who had taken the chocolate cake from the shelf.
The new bridge should be finished by next spring at the very latest.
My grandfather collects stamps from almost every country in the world.
Because of the storm, all flights had to be cancelled at short notice.
A grey cat with four white paws is sleeping underneath the sofa.
We are meeting at half past seven outside the entrance to the library.
Each morning the farmer drives his sheep up to the highest meadow.
Unfortunately the lift has not been working at all since last Thursday.
She wrote her closest friend a cheerful letter about her new life.
The workshop always smells of sawdust, warm glue and fresh paint.
Have you heard that our team managed to win the final after all?
Bees wander from flower to flower, searching for something sweet.
Without a map we would never have found our way back to the village.
Until August the museum is showing rare clocks and golden coins.
Please do not leave your luggage in front of the emergency exit.
When the power went out, we lit some candles and played a game of cards.
After such a dry summer the river is carrying unusually little water.
For his birthday the boy is hoping to get a drum and a yellow tent.
Early tomorrow I will take these empty bottles back to the supermarket.
On a clear day you can even see the distant peaks from the church tower.
The tailor is sewing an especially warm coat from thick blue cloth.
We only meant to stay for a moment, but suddenly it was midnight.
Year after year the storks return to the roof of the old town hall.
To make the dough you need flour, butter, milk and three large eggs.
The guard blew his whistle, and the carriages slowly began to move.
Why did you never mention that the meeting had been put off until June?
The apples in the garden hang so low that you hardly need a ladder.
Students often work late into the night before their examinations.
A strong gust of wind blew the fallen leaves across the playground.
Since moving house, my parents have lived in a quiet side street.
By mistake the waiter brought us the bill from the table next to ours.
Along the beach the girls found shells, feathers and smooth pebbles.
""",
    "es": """
El panadero de la esquina abre su tienda antes del amanecer.
Ayer llovió tan fuerte que el sótano se llenó de agua y de barro.
Mi hermana quiere viajar en tren hacia el norte este otoño.
En el mercado había cerezas frescas, ciruelas y judías verdes.
¿Podrías cerrar la ventana de la cocina antes de irte a dormir?
Los niños construyen una cabaña con tablas detrás del granero.
Después del desayuno caminaremos por el bosque hasta el lago.
Nuestro vecino arregla su bicicleta oxidada todos los sábados.
En invierno la carretera de la montaña suele estar cerrada.
Seguramente me he dejado las llaves otra vez en la oficina.
La maestra explicó con paciencia por qué cambia de forma la luna.
Cuando la sopa está muy salada, a veces ayuda una patata cruda.
En el puerto los pescadores esperan a que se levante la niebla.
Este libro cuenta un largo viaje a través del desierto ardiente.
¿Cuánto cuesta un billete para dos adultos y un perro grande?
El médico recomienda más ejercicio y bastante menos azúcar.
Entre esas casas crece un roble que tiene trescientos años.
Esta noche la orquesta tocará al aire libre por primera vez.
Nadie sabía exactamente quién se había llevado el pastel.
El puente nuevo debería estar terminado la próxima primavera.
Mi abuelo colecciona sellos de casi todos los países del mundo.
Por culpa de la tormenta hubo que cancelar todos los vuelos.
Debajo del sofá duerme un gato gris con las cuatro patas blancas.
Nos vemos a las siete y media en la entrada de la biblioteca.
Cada mañana el pastor lleva sus ovejas al prado más alto.
Por desgracia el ascensor no funciona desde el jueves pasado.
Le escribió a su mejor amiga una carta alegre sobre su nueva vida.
El taller siempre huele a madera, pegamento y pintura fresca.
¿Te has enterado de que nuestro equipo consiguió ganar la final?
Las abejas vuelan de flor en flor buscando algo dulce que beber.
Sin un mapa jamás habríamos encontrado el camino al pueblo.
Hasta agosto el museo expone relojes raros y monedas de oro.
Por favor, no deje su equipaje frente a la salida de emergencia.
Cuando se fue la luz, encendimos velas y jugamos a las cartas.
Tras un verano tan seco, el río lleva mucha menos agua que antes.
Para su cumpleaños el chico pide un tambor y una tienda amarilla.
Mañana temprano devolveré las botellas vacías al supermercado.
En los días claros se ven las cumbres lejanas desde la torre.
El sastre está cosiendo un abrigo muy grueso de tela azul.
Solo queríamos quedarnos un rato, pero de pronto era medianoche.
Año tras año las cigüeñas regresan al tejado del ayuntamiento.
Para la masa hacen falta harina, mantequilla, leche y tres huevos.
El revisor tocó el silbato y los vagones empezaron a moverse.
¿Por qué no me dijiste que habían aplazado la reunión hasta junio?
Las manzanas del jardín cuelgan tan bajas que sobra la escalera.
Los estudiantes trabajan hasta muy tarde antes de los exámenes.
Una ráfaga de viento arrastró las hojas por el patio del colegio.
Desde la mudanza mis padres viven en una calle muy tranquila.
El camarero nos trajo por error la cuenta de la mesa de al lado.
En la playa las niñas encontraron conchas, plumas y piedras lisas.
""",
    "fi": """
Kulman leipuri avaa kauppansa jo ennen auringonnousua.
Eilen satoi niin kovaa, että kellari täyttyi vedellä.
Siskoni haluaa matkustaa syksyllä junalla pohjoiseen.
Torilla myytiin tuoreita kirsikoita, luumuja ja papuja.
Voisitko sulkea ikkunan ennen kuin menet nukkumaan?
Lapset rakentavat ladon taakse majaa vanhoista laudoista.
Aamiaisen jälkeen kävelemme metsän läpi pienelle järvelle.
Naapurimme korjaa ruosteista pyöräänsä joka lauantai.
Talvella kapea vuoristotie on yleensä kokonaan suljettu.
Olen luultavasti unohtanut avaimeni taas toimistolle.
Opettaja selitti kärsivällisesti, miksi kuu muuttaa muotoaan.
Jos keitto on liian suolaista, raaka peruna voi auttaa.
Satamassa kalastajat odottavat sakean sumun hälvenemistä.
Tämä kirja kertoo pitkästä matkasta kuuman aavikon halki.
Paljonko maksaa lippu kahdelle aikuiselle ja koiralle?
Lääkäri suosittelee enemmän liikuntaa ja vähemmän sokeria.
Talojen välissä kasvaa kolmesataa vuotta vanha tammi.
Tänä iltana orkesteri soittaa ensimmäistä kertaa ulkona.
Kukaan ei tiennyt tarkasti, kuka oli vienyt kakun hyllyltä.
Uuden sillan pitäisi valmistua viimeistään ensi keväänä.
Isoisäni kerää postimerkkejä melkein kaikista maista.
Myrskyn vuoksi kaikki lennot jouduttiin perumaan nopeasti.
Sohvan alla nukkuu harmaa kissa, jolla on valkoiset tassut.
Tapaamme puoli kahdeksalta kirjaston pääoven edessä.
Joka aamu isäntä ajaa lampaansa ylimmälle niitylle.
Valitettavasti hissi ei ole toiminut torstain jälkeen.
Hän kirjoitti ystävälleen iloisen kirjeen uudesta elämästään.
Verstaassa tuoksuu aina puulta, liimalta ja maalilta.
Oletko jo kuullut, että joukkueemme voitti loppuottelun?
Mehiläiset lentävät kukasta kukkaan ja etsivät makeaa mettä.
Ilman karttaa emme olisi koskaan löytäneet takaisin kylään.
Museossa on esillä harvinaisia kelloja ja kultarahoja.
Älkää jättäkö matkalaukkuja varauloskäynnin eteen.
Kun sähköt katkesivat, sytytimme kynttilät ja pelasimme korttia.
Kuivan kesän jälkeen joessa on tavallista vähemmän vettä.
Poika toivoo syntymäpäivälahjaksi rumpua ja telttaa.
Huomenna aamulla palautan tyhjät pullot lähikauppaan.
Kirkkaalla säällä tornista näkyvät jopa kaukaiset huiput.
Räätäli ompelee sinisestä kankaasta lämmintä takkia.
Aioimme viipyä vain hetken, mutta äkkiä olikin keskiyö.
Vuosi toisensa jälkeen haikarat palaavat raatihuoneen katolle.
Taikinaan tarvitaan jauhoja, voita, maitoa ja kolme munaa.
Konduktööri vihelsi, ja vaunut lähtivät hitaasti liikkeelle.
Miksi et kertonut, että kokous on siirretty kesäkuulle?
Puutarhan omenat riippuvat niin alhaalla, ettei tikkaita tarvita.
Opiskelijat lukevat usein myöhään yöhön ennen tenttejä.
Kova tuuli puhalsi keltaiset lehdet koulun pihan poikki.
Muuton jälkeen vanhempani ovat asuneet hiljaisella kadulla.
Tarjoilija toi meille vahingossa viereisen pöydän laskun.
Rannalta tytöt löysivät simpukoita, höyheniä ja sileitä kiviä.
""",
}


def synthesize_speech(sentence: str, voice: str, pitch: int, speed: int) -> np.ndarray:
    """Return a sentence's samples at `SAMPLE_RATE`, with a peak amplitude of 0.5."""
    command = ["espeak-ng", "--stdout", "-z", "-v", voice, "-p", str(pitch), "-s", str(speed)]
    wav = subprocess.run(command, input=sentence.encode(), capture_output=True, check=True).stdout
    samples = soxr.resample(*soundfile.read(io.BytesIO(wav)), SAMPLE_RATE)
    return 0.5 * samples / np.abs(samples).max()


def main() -> None:
    """Write every clip as language/voice/number.ogg."""
    variants = VARIANTS.split()
    rng = np.random.default_rng(0)
    pitches = rng.integers(35, 66, len(variants))
    speeds = rng.integers(155, 186, len(variants))
    for language, text in SENTENCES.items():
        for number, sentence in enumerate(text.strip().splitlines()):
            speaker = number % len(variants)
            voice = f"{language}+{variants[speaker]}"
            samples = synthesize_speech(sentence, voice, pitches[speaker], speeds[speaker])
            path = OUTPUT_DIRECTORY / language / f"voice{speaker:02}" / f"{number:02}.ogg"
            path.parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(path, samples, SAMPLE_RATE, "OPUS", compression_level=OPUS_COMPRESSION)


if __name__ == "__main__":
    main()
