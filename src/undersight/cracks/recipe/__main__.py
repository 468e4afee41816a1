import typer

from undersight.cracks.recipe.training import train_model

if __name__ == "__main__":
    typer.run(train_model)
